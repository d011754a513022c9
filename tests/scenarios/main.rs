//! Scenarios that drive the built binaries, one module for each area of `hack/test`.

mod cluster;
mod node;
mod tencent;
