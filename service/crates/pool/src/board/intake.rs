//! The router's side of a ready board: the load that its task publishes, and the way to its queue.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use arc_swap::ArcSwap;
use tokio::{sync::mpsc, time::Instant};

use crate::{
    board::batcher::Load,
    contention::shared,
    device::{Context, Device, Estimate, Handback},
    item::{Item, Prepared},
    kind::JobKind,
};

/// Items, and the cycles that they were counted at.
pub(super) type Submission = (Vec<Item<Prepared>>, u64);

pub(super) struct Intake {
    context: Arc<Context>,
    load: ArcSwap<Load>,
    /// Items hold permits, which bound this channel.
    sender: mpsc::UnboundedSender<Submission>,
    /// What has been sent, and is not yet in `load`.
    arriving: AtomicUsize,
    arriving_cycles: AtomicU64,
}

impl Intake {
    pub(super) fn new(
        context: Arc<Context>,
        load: Load,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Submission>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let intake = Self {
            context,
            load: ArcSwap::from_pointee(load),
            sender,
            arriving: AtomicUsize::new(0),
            arriving_cycles: AtomicU64::new(0),
        };
        (Arc::new(intake), receiver)
    }

    /// Publishes a load. These items and cycles are now part of it, and no longer arriving.
    pub(super) fn publish(&self, load: Load, (items, cycles): (usize, u64)) {
        let load = Arc::new(load);
        shared(|| {
            self.load.store(load);
            self.arriving.fetch_sub(items, Relaxed);
            self.arriving_cycles.fetch_sub(cycles, Relaxed);
        });
    }
}

impl Device for Intake {
    type Stage = Prepared;

    fn estimate(&self, kind: JobKind, now: Instant) -> Option<Estimate> {
        let cycles = self.arriving_cycles.load(Relaxed);
        (self.load.load()).estimate(kind, (self.arriving.load(Relaxed), cycles), now)
    }

    fn submit(&self, items: Vec<Item<Prepared>>) {
        let Some(first) = items.first() else { return };
        let cycles = self.load.load().speed.cycles(first.kind) * items.len() as u64;
        shared(|| {
            self.arriving.fetch_add(items.len(), Relaxed);
            self.arriving_cycles.fetch_add(cycles, Relaxed);
        });
        if let Err(closed) = self.sender.send((items, cycles)) {
            self.context.hand_back(Handback::Unplaced, closed.0.0);
        }
    }
}
