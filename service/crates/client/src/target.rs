//! A server to dial.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use crate::Address;

const LOCALHOST: &str = "localhost";
/// The most servers that one client fails over among.
const MAX_SERVERS: usize = 8;

/// A server's address, whose host its certificate must name, and the machines behind it.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) address: Address,
    /// Empty if a name must be looked up.
    pub(crate) machines: Vec<SocketAddr>,
}

impl Target {
    /// Reads addresses that are separated by commas, in order of preference.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let addresses = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        let targets: Vec<Self> = addresses.map(str::parse).collect::<Result<_, _>>()?;
        match targets.len() {
            0 => Err(format!("expected HOST:PORT or unix:PATH, got {text:?}")),
            1..=MAX_SERVERS => Ok(targets),
            count => Err(format!(
                "expected 1 to {MAX_SERVERS} addresses, got {count}"
            )),
        }
    }

    /// Dials this machine, but still expects the address's own name in its certificate.
    pub fn at(self, machine: SocketAddr) -> Self {
        let machines = vec![machine];
        Self { machines, ..self }
    }

    /// As it was given.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether it is on this host, where secrets may travel without TLS.
    pub fn is_local(&self) -> bool {
        match &self.machines[..] {
            [] => self.address.is_local(),
            machines => machines.iter().all(|it| it.ip().is_loopback()),
        }
    }

    /// Whether it is a Unix socket, which never has TLS.
    pub fn is_unix(&self) -> bool {
        matches!(self.address, Address::Unix(_))
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        let machines = match address {
            Address::Tcp(machine) => vec![machine],
            _ => Vec::new(),
        };
        Self { address, machines }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let host = text.split(':').next().unwrap_or_default();
        Ok(match text.parse()? {
            // It stays a name for the certificate's sake, but no resolver may send it elsewhere.
            Address::Tcp(machine) if host.eq_ignore_ascii_case(LOCALHOST) => Self {
                address: Address::Host(LOCALHOST.into(), machine.port()),
                machines: [IpAddr::V4(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]
                    .map(|ip| SocketAddr::new(ip, machine.port()))
                    .into(),
            },
            address => address.into(),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
