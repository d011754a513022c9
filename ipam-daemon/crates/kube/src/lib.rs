//! What ipkeeper watches, reads and writes on a Kubernetes API server: the watch cache, one view
//! each of a Node, a Pod and a workload, events, and the store of claims.

mod cache;
mod claims;
mod client;
mod credentials;
mod decode;
mod events;
mod feed;
mod indexes;
mod ip_nodes;
mod labels;
mod leases;
mod lingering;
mod node_writer;
mod nodes;
mod objects;
mod outbox;
mod plain_pods;
mod pods;
mod read;
mod removal;
mod restore;
mod router_sessions;
mod shallow;
mod sites;
mod start_failure;
mod streamed;
mod table;
mod virtual_machines;
mod workload_spec;
mod workloads;

pub use cache::{Cache, Changes, WatchStatus, named};
pub use claims::KubeStore;
pub use client::{api_error, config, existing, within_deadline};
pub use credentials::Credentials;
pub use decode::Decoded;
pub use events::{Events, Subject, diagnosis_in};
pub use feed::Feed;
pub use indexes::{EntryEdits, NODE_INDEX_PREFIX, node_index_name};
pub use ip_nodes::{IpNodeView, StandIn};
pub use labels::selector;
pub use leases::{LEADER_LEASE, LeaseView, NODE_LEASE_SELECTOR, NodeLeases};
pub use lingering::Lingering;
pub use node_writer::NodeWriter;
pub use nodes::{NOT_READY_TAINT, NodeCondition, NodeView, OUT_OF_SERVICE_TAINT, SILENT_TAINT};
pub use objects::{
    Labels, NamespaceView, controller_of, default_of, is_terminating, untracked,
    without_bookkeeping,
};
pub use plain_pods::has_plain_workload;
pub use pods::{PodView, pod_facts};
pub use read::{
    Listed, PAGE_SIZE, cluster_uid, list_at_once, list_pages, read_cached, read_object,
};
pub use removal::{announce_removal, is_leaving};
pub use router_sessions::RouterSession;
pub use sites::{ClusterAddresses, Sites, service_networks};
pub use start_failure::StartFailure;
pub use streamed::numerous;
pub use table::{Change, Key, Table, key, key_of};
pub use virtual_machines::{virtual_machine_reference, virtual_machine_resource};
pub use workload_spec::WorkloadObject;
pub use workloads::{WorkloadView, read_chain, read_workload, workload_resource};
