//! ipkeeper installed on real kubelets.

mod ctl;
mod install;
mod spine;
mod workloads;
