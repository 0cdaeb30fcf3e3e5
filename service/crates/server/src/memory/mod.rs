//! The server's one memory budget, and the limit that it must fit.

mod budget;
mod limit;

pub(crate) use budget::{Account, Budget, CALL_BYTES, Claim, ITEM_BYTES, Use};
pub(crate) use limit::fit_to_limit;
