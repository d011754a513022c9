//! Namespaces, links, routes, neighbours and nftables, by netlink.
