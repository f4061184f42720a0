//! The addresses of a sandbox with nodes. They exist only in its own network namespaces.

use std::net::Ipv4Addr;

/// The addresses of one cluster, by its number. The management cluster is 1.
#[derive(Clone, Copy)]
pub struct Addresses(pub u8);

impl Addresses {
    /// Where Pods reach the sandbox's own processes: the API servers and the registry.
    pub const SANDBOX: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
    pub const MANAGEMENT: Self = Self(1);

    /// The sandbox's end of the link to the node. The cluster's DNS answers there.
    pub fn gateway(self) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 0, 1)
    }

    pub fn node(self) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 0, 2)
    }

    pub fn link(self) -> String {
        format!("node{}", self.0)
    }

    pub fn pods(self) -> String {
        format!("10.{}.1.0/24", self.0)
    }

    pub fn services(self) -> String {
        format!("10.{}.2.0/24", self.0)
    }

    /// The address of the Service `kubernetes`.
    pub fn api_service(self) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 2, 1)
    }
}
