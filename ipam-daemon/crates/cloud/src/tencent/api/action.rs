//! Every action that we call.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    pub name: &'static str,
    pub version: &'static str,
    /// The lowest documented limit among the actions that we use. It applies to each action.
    pub requests_per_second: u32,
}

const CVM: Service = Service { name: "cvm", version: "2017-03-12", requests_per_second: 40 };
const TKE: Service = Service { name: "tke", version: "2018-05-25", requests_per_second: 20 };
const VPC: Service = Service { name: "vpc", version: "2017-03-12", requests_per_second: 100 };
const CLB: Service = Service { name: "clb", version: "2018-03-17", requests_per_second: 20 };
const TAG: Service = Service { name: "tag", version: "2018-08-13", requests_per_second: 20 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    pub service: Service,
    pub name: &'static str,
}

impl Action {
    const fn new(service: Service, name: &'static str) -> Self {
        Self { service, name }
    }

    /// Whether it may be sent again without knowing what became of the last attempt.
    pub fn only_reads(self) -> bool {
        self.name.starts_with("Describe")
    }

    /// These take `Offset` and `Limit` as strings.
    pub fn pages_with_strings(self) -> bool {
        [DESCRIBE_VPCS, DESCRIBE_SUBNETS, DESCRIBE_ROUTE_TABLES].contains(&self)
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.service.name, self.name)
    }
}

pub const DESCRIBE_INSTANCES: Action = Action::new(CVM, "DescribeInstances");
pub const DESCRIBE_INSTANCES_STATUS: Action = Action::new(CVM, "DescribeInstancesStatus");

pub const CREATE_CLUSTER_ROUTE_TABLE: Action = Action::new(TKE, "CreateClusterRouteTable");
pub const DESCRIBE_CLUSTER_ROUTE_TABLES: Action = Action::new(TKE, "DescribeClusterRouteTables");
pub const DELETE_CLUSTER_ROUTE_TABLE: Action = Action::new(TKE, "DeleteClusterRouteTable");
pub const DESCRIBE_ROUTE_TABLE_CONFLICTS: Action = Action::new(TKE, "DescribeRouteTableConflicts");
pub const CREATE_CLUSTER_ROUTE: Action = Action::new(TKE, "CreateClusterRoute");
pub const DESCRIBE_CLUSTER_ROUTES: Action = Action::new(TKE, "DescribeClusterRoutes");
pub const DELETE_CLUSTER_ROUTE: Action = Action::new(TKE, "DeleteClusterRoute");

pub const DESCRIBE_VPCS: Action = Action::new(VPC, "DescribeVpcs");
pub const DESCRIBE_SUBNETS: Action = Action::new(VPC, "DescribeSubnets");
pub const DESCRIBE_ROUTE_TABLES: Action = Action::new(VPC, "DescribeRouteTables");
pub const CREATE_ROUTES: Action = Action::new(VPC, "CreateRoutes");
pub const REPLACE_ROUTES: Action = Action::new(VPC, "ReplaceRoutes");
pub const DELETE_ROUTES: Action = Action::new(VPC, "DeleteRoutes");
pub const DESCRIBE_NETWORK_INTERFACES: Action = Action::new(VPC, "DescribeNetworkInterfaces");
pub const ASSIGN_PRIVATE_IP_ADDRESSES: Action = Action::new(VPC, "AssignPrivateIpAddresses");
pub const MIGRATE_PRIVATE_IP_ADDRESS: Action = Action::new(VPC, "MigratePrivateIpAddress");
pub const MODIFY_PRIVATE_IP_ADDRESSES_ATTRIBUTE: Action =
    Action::new(VPC, "ModifyPrivateIpAddressesAttribute");
pub const UNASSIGN_PRIVATE_IP_ADDRESSES: Action = Action::new(VPC, "UnassignPrivateIpAddresses");
pub const DESCRIBE_VPC_TASK_RESULT: Action = Action::new(VPC, "DescribeVpcTaskResult");

pub const CREATE_LOAD_BALANCER: Action = Action::new(CLB, "CreateLoadBalancer");
pub const DESCRIBE_LOAD_BALANCERS: Action = Action::new(CLB, "DescribeLoadBalancers");
pub const DELETE_LOAD_BALANCER: Action = Action::new(CLB, "DeleteLoadBalancer");
pub const CREATE_LISTENER: Action = Action::new(CLB, "CreateListener");
pub const DESCRIBE_LISTENERS: Action = Action::new(CLB, "DescribeListeners");
pub const MODIFY_LISTENER: Action = Action::new(CLB, "ModifyListener");
pub const DELETE_LISTENER: Action = Action::new(CLB, "DeleteListener");
pub const CREATE_RULE: Action = Action::new(CLB, "CreateRule");
pub const MODIFY_RULE: Action = Action::new(CLB, "ModifyRule");
pub const DELETE_RULE: Action = Action::new(CLB, "DeleteRule");
pub const BATCH_REGISTER_TARGETS: Action = Action::new(CLB, "BatchRegisterTargets");
pub const DESCRIBE_TARGETS: Action = Action::new(CLB, "DescribeTargets");
pub const BATCH_DEREGISTER_TARGETS: Action = Action::new(CLB, "BatchDeregisterTargets");
pub const DESCRIBE_TASK_STATUS: Action = Action::new(CLB, "DescribeTaskStatus");

pub const CREATE_TAG: Action = Action::new(TAG, "CreateTag");
pub const DESCRIBE_TAGS: Action = Action::new(TAG, "DescribeTags");
pub const DELETE_TAG: Action = Action::new(TAG, "DeleteTag");
pub const TAG_RESOURCES: Action = Action::new(TAG, "TagResources");
