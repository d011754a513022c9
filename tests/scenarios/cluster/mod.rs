//! ipkeeper installed on real kubelets.

mod install;
mod spine;
