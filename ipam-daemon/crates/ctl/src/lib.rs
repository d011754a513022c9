//! The ipkeeper command line.
