//! The ipkeeper resources, in Kubernetes or in an embedded store.
