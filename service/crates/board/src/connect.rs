//! How an agent is reached.

use std::net::SocketAddr;

use kempool_client::{Address, Client, Credentials, Dialer, Options, Target};
use kempool_tls::Connector;

/// The agent at an address.
#[derive(Clone)]
pub struct Agent {
    target: Target,
    dialer: Dialer,
}

impl Agent {
    /// An agent without TLS, which must then be on this host.
    pub fn new(address: Address) -> Self {
        Self {
            target: address.into(),
            dialer: Dialer::new(None),
        }
    }

    /// Uses TLS, unless the address is a Unix socket.
    pub fn secured(self, tls: Option<Connector>) -> Self {
        let dialer = Dialer::new(tls.map(Credentials::from));
        Self { dialer, ..self }
    }

    /// Dials this machine, but still expects the address's own name in its certificate.
    pub fn at(self, machine: SocketAddr) -> Self {
        let target = self.target.at(machine);
        Self { target, ..self }
    }

    /// A client with no connection yet.
    pub(crate) fn client(&self) -> Result<Client, String> {
        let targets = vec![self.target.clone()];
        Client::new(targets, self.dialer.clone(), Options::default())
    }
}
