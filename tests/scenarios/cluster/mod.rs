//! ipkeeper installed on real kubelets.
