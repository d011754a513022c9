//! What every error that reaches a user can say about itself.

use std::fmt::Display;

/// `Display` gives the cause.
pub trait Explain: Display {
    /// A stable word for events, metrics and programs.
    fn reason(&self) -> &'static str;
    /// What to do about it.
    fn fix(&self) -> String;
}
