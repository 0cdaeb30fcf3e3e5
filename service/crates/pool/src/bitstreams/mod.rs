//! The control loop that tells each board what this server would gain from each bitstream. It only
//! reads what the data path publishes, and the agents decide.

pub(crate) mod bids;
mod demand;
