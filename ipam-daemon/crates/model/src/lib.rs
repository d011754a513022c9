//! Addresses, pools, identities and claim transitions, with no I/O.
