//! The ipkeeper node daemon and controller.
