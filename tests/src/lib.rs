//! Harness, cloud simulator and scenarios that drive the built binaries.
