//! The loops that the elected ipkeeper controller runs.
