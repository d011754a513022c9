//! What the controller and the daemons together do for workloads.

mod asks;
mod control_plane;
mod edits;
mod kinds;
mod leadership;
mod policy;
mod rollouts;
mod scale;
mod status;
mod subnets;
mod tenant;
mod upgrade;
