//! Room in a queue. Whoever holds a permit has the room, and dropping it gives the room back.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use kempool_settings::Limits;

use crate::{contention::shared, kind::JobKind, request::Placement};

/// An amount is a number of items times this, plus their bytes, so one atomic step changes both.
const ITEM: u64 = 1 << 42;

/// What one queue holds, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Usage(AtomicU64);

/// The room in all queues. For each kind of job, hardware-placed work and all other work are
/// limited apart, so that waiting for a board never shuts out work that software could do.
pub(crate) struct Capacity {
    usage: Vec<[Arc<Usage>; 2]>,
    items: u64,
    bytes: u64,
}

/// One call's reference to a queue's usage. Its items clone this, and so do not write to the
/// reference count that all callers share.
struct Source(Arc<Usage>);

pub(crate) struct Permit {
    source: Arc<Source>,
    amount: u64,
}

impl Capacity {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            usage: JobKind::all().map(|_| Default::default()).collect(),
            items: limits.queue_items as u64,
            bytes: (limits.queue_bytes as u64).min(ITEM / 2),
        }
    }

    fn usage(&self, kind: JobKind, placement: Placement) -> &Arc<Usage> {
        &self.usage[kind.0][usize::from(placement == Placement::Hardware)]
    }

    /// The items and bytes of one kind, in every placement.
    pub(crate) fn used(&self, kind: JobKind) -> (usize, usize) {
        let amount: u64 = self.usage[kind.0].iter().map(|it| it.0.load(Relaxed)).sum();
        ((amount / ITEM) as usize, (amount % ITEM) as usize)
    }

    /// Whether a queue is at least half full, and too full for so many items.
    pub(crate) fn is_crowded(&self, kind: JobKind, placement: Placement, count: usize) -> bool {
        let items = self.usage(kind, placement).0.load(Relaxed) / ITEM;
        2 * items >= self.items && items + count as u64 > self.items
    }

    /// An empty permit, for [`Capacity::reserve`] to fill.
    pub(crate) fn permit(&self, kind: JobKind, placement: Placement) -> Permit {
        let usage = shared(|| Arc::clone(self.usage(kind, placement)));
        Permit {
            source: Arc::new(Source(usage)),
            amount: 0,
        }
    }

    /// Makes the permit cover as many of the first items of these sizes as fit, and says how many.
    pub(crate) fn reserve(&self, permit: &mut Permit, sizes: impl Iterator<Item = usize>) -> usize {
        let mut totals = vec![0];
        totals.extend(sizes.take(self.items as usize).scan(0, |total, bytes| {
            *total += ITEM + bytes as u64;
            Some(*total)
        }));
        let fits = |amount: u64| amount / ITEM <= self.items && amount % ITEM <= self.bytes;
        let mut count = 0;
        let resize = |used: u64| {
            let others = used - permit.amount;
            count = totals[1..].partition_point(|total| fits(others + total));
            Some(others + totals[count])
        };
        shared(|| permit.source.0.0.fetch_update(Relaxed, Relaxed, resize)).ok();
        permit.amount = totals[count];
        count
    }
}

impl Permit {
    /// Splits off the room of one item of this size; nothing, once none is left.
    pub(crate) fn split(&mut self, bytes: usize) -> Self {
        let amount = self.amount.min(ITEM + bytes as u64);
        self.amount -= amount;
        let source = Arc::clone(&self.source);
        Self { source, amount }
    }

    /// Takes over another's room, if it is in the same queue.
    pub(crate) fn absorb(&mut self, other: &mut Self) -> bool {
        let same = Arc::ptr_eq(&self.source.0, &other.source.0);
        if same {
            self.amount += mem::take(&mut other.amount);
        }
        same
    }

    /// Gives back the room of all, in one step for each run of permits of one queue.
    pub(crate) fn release_all<'a>(permits: impl Iterator<Item = &'a mut Self>) {
        let last = permits.reduce(|gathered, next| {
            if !next.absorb(gathered) {
                gathered.release();
            }
            next
        });
        last.into_iter().for_each(Self::release);
    }

    fn release(&mut self) {
        if self.amount > 0 {
            let amount = mem::take(&mut self.amount);
            shared(|| self.source.0.0.fetch_sub(amount, Relaxed));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
    }
}
