//! Decides a board's fate for all its servers: what it loads, and when it is out of service.
//!
//! Nothing here touches hardware or reads a clock. The caller passes the time, counted from any
//! fixed moment, and carries out the decisions.

mod arbiter;
mod standing;
mod steward;

pub use arbiter::{Bid, MAX_SERVERS, Name, TooManyServers};
pub use standing::Standing;
pub use steward::{Absence, BAR, Catalogue, Facts, Market, Offer, Phase, Policy, Steward};

#[cfg(test)]
mod tests;
