//! ipkeeper installed on real kubelets.

pub mod ctl;
mod install;
mod lookups;
mod manual;
mod network;
pub mod operators;
mod spine;
mod teams;
pub mod workloads;
