//! A board as a device. One task owns its connection, its queue, its batches and its health.

mod batcher;
mod contact;
mod feeder;
mod intake;
pub(crate) mod record;
mod speed;
pub(crate) mod supervisor;
