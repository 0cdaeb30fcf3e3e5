//! What the router knows of software and of each board, and how they hand work back to it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use kempool_abi::KeyDigest;
use kempool_custody::KeyId;
use kempool_settings::PoolSettings;
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use crate::{
    fault::FaultKind,
    item::{Item, Prepared},
    kind::JobKind,
    metrics::Metrics,
    request::Fallback,
};

/// Something that answers items, and owns the queue in which they wait for it.
pub(crate) trait Device: Send + Sync {
    /// The stage that items must have reached.
    type Stage;

    /// What a new job would meet, if the device runs this kind. It takes no lock.
    fn estimate(&self, kind: JobKind, now: Instant) -> Option<Estimate>;

    /// Takes items of one kind. Each is answered, or else handed back. It never waits.
    fn submit(&self, items: Vec<Item<Self::Stage>>);
}

pub(crate) type BoardDevice = Arc<dyn Device<Stage = Prepared>>;

/// What a device expects for one kind of job.
#[derive(Clone, Debug, Default)]
pub(crate) struct Estimate {
    /// The time of the work that is ahead.
    pub(crate) wait: Duration,
    /// The time of one job alone, without `overhead`.
    pub(crate) job: Duration,
    /// What each job adds to the wait of those behind it.
    pub(crate) step: Duration,
    /// What each batch costs beyond computing.
    pub(crate) overhead: Duration,
    /// The items that wait for a batch, and the most in one batch.
    pub(crate) queued: usize,
    pub(crate) batch_size: usize,
    /// How many more jobs would be in the next batch.
    pub(crate) room: usize,
    /// How many requests for one cached key make a job.
    pub(crate) merge_width: usize,
    /// The cached keys that it has or will have, and how many items wait with each.
    pub(crate) keys: Vec<(KeyDigest, usize)>,
    /// Whether only software can check its answers.
    pub(crate) one_core: bool,
    /// Whether that makes it useless for default placement.
    pub(crate) no_gain: bool,
    /// Its custody ring, if it has one.
    pub(crate) custody_keys: Option<Arc<[KeyId]>>,
}

impl Estimate {
    /// Whether the device can do a job that needs this custody key, or none.
    pub(crate) fn can_unwrap(&self, needed: Option<KeyId>) -> bool {
        needed.is_none_or(|id| (self.custody_keys.as_ref()).is_some_and(|it| it.contains(&id)))
    }
}

/// Why items are back with the router.
#[derive(Clone, Copy)]
pub(crate) enum Handback {
    /// They have just been prepared, or their board closed before it was sent them.
    Unplaced,
    /// They have waited until they were due, or their callers have gone.
    Overdue(Fallback),
    /// A board was sent them, and failed.
    Failed(FaultKind),
}

pub(crate) type Handbacks = mpsc::UnboundedReceiver<(Handback, Vec<Item<Prepared>>)>;

/// What all devices of one pool are given.
pub(crate) struct Context {
    pub(crate) settings: PoolSettings,
    pub(crate) metrics: Metrics,
    /// Tells the router that work which waits for a board may be able to move.
    pub(crate) wake_router: Notify,
    /// Items hold permits, which bound this channel.
    handbacks: mpsc::UnboundedSender<(Handback, Vec<Item<Prepared>>)>,
    /// Grows whenever it changes which boards serve what.
    version: AtomicU64,
}

impl Context {
    pub(crate) fn new(settings: PoolSettings) -> (Arc<Self>, Handbacks) {
        let (handbacks, receiver) = mpsc::unbounded_channel();
        let context = Self {
            settings,
            metrics: Metrics::new(),
            wake_router: Notify::new(),
            handbacks,
            version: AtomicU64::new(0),
        };
        (Arc::new(context), receiver)
    }

    pub(crate) fn hand_back(&self, why: Handback, items: Vec<Item<Prepared>>) {
        if !items.is_empty() {
            // It fails only once the pool is gone, and then the items answer for themselves.
            drop(self.handbacks.send((why, items)));
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    pub(crate) fn boards_changed(&self) {
        self.version.fetch_add(1, SeqCst);
        self.wake_router.notify_one();
    }
}
