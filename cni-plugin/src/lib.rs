//! The ipkeeper CNI executable.
