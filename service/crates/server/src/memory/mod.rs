//! The server's one memory budget, and the limit that it must fit.

mod budget;
mod connections;
mod limit;
mod shares;

pub(crate) use budget::{Account, Budget, CALL_BYTES, Claim, ITEM_BYTES, Use, beyond_call};
pub(crate) use connections::Connections;
pub(crate) use shares::fit_to_limit;
