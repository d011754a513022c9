//! The ipkeeper node daemon and controller.

pub mod install;
