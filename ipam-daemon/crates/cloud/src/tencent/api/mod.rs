//! The signed JSON protocol that all Tencent Cloud services speak.

pub mod action;
mod client;
mod credentials;
mod endpoint;
mod failure;
mod pages;
mod sign;
mod tasks;

pub use client::{Client, Receipt, converge};
pub use credentials::{Credentials, Keys};
pub use endpoint::Endpoint;
pub use pages::filter;
