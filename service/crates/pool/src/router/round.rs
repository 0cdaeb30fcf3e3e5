//! One round of placement: estimates are read once, and each device then gets its items together.

use std::{cell::Cell, sync::Arc, time::Duration};

use kempool_metrics::Counters;
use kempool_settings::Limits;
use tokio::time::Instant;

use crate::{
    device::{BoardDevice, Context, Device},
    directory::{Directory, Table},
    item::{Admitted, Item, Prepared, finish},
    kind::JobKind,
    permit::Capacity,
    placement::{Estimates, Needs, Route, place},
    queue::{Queues, Shares},
    request::{Failure, Fallback, Outcome, Placement, Recompute},
    software::Software,
};

/// So many boards are compared for an item. A larger pool's boards take turns at being among them.
const CANDIDATES: usize = 16;
/// How far the first candidate moves each time. A large prime reaches every board of any pool.
const STRIDE: usize = 7919;

/// Names a queue for the purpose of its limits.
pub(crate) type Queue = (JobKind, Placement);

/// The devices, and the work that none of them has yet.
pub(crate) struct Router {
    pub(crate) context: Arc<Context>,
    pub(crate) capacity: Capacity,
    pub(crate) software: Software,
    pub(crate) directory: Directory,
    /// Hardware-placed work that no board has room for yet.
    pub(crate) backlog: Queues<Prepared>,
    /// All arrivals that a board might have served, by kind and by whether they must have one.
    pub(crate) arrivals: Counters<2>,
}

impl Router {
    pub(crate) fn new(context: Arc<Context>, limits: &Limits) -> Self {
        let labels = [
            ("kind", vec![""; JobKind::COUNT]),
            ("hardware", vec![""; 2]),
        ];
        Self {
            capacity: Capacity::new(limits),
            software: Software::new(&context),
            directory: Directory::new(Arc::clone(&context)),
            backlog: Queues::default(),
            arrivals: Counters::new("arrivals", "", labels),
            context,
        }
    }

    /// Where work waits if no board takes it at once.
    pub(super) fn queues_for(&self, (kind, placement): Queue) -> &dyn Shares {
        match placement {
            Placement::Hardware => &self.backlog,
            _ => &self.software.group_for(kind).queues,
        }
    }

    /// The latency that default placement accepts from a board.
    pub(crate) fn budget(&self, kind: JobKind, now: Instant) -> Duration {
        let software = self.software.estimate(kind, now).unwrap_or_default();
        self.context.settings.latency_budget.max(2 * software.job)
    }
}

/// Which of the boards that serve a kind a round looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Survey {
    /// Some, in turn, so that the cost does not grow with the pool.
    InTurn,
    /// All, of which it keeps those that are free soonest.
    Soonest,
}

/// For items of one kind. Dropping it sends them on.
pub(super) struct Round<'a> {
    router: &'a Router,
    pub(super) now: Instant,
    pub(super) estimates: Estimates<'a>,
    /// How many boards serve the kind, for each one in `estimates`.
    pub(super) scale: f64,
    /// Whether earlier work waits for a board, which new hardware-placed work must not overtake.
    pub(super) has_backlog: bool,
    to_boards: Vec<(&'a BoardDevice, Vec<Item<Prepared>>)>,
    to_software: Vec<Item<Admitted>>,
    pub(super) to_prepare: Vec<Item<Admitted>>,
    to_backlog: Vec<Item<Prepared>>,
    ended: Vec<(Item<()>, Outcome)>,
}

impl<'a> Round<'a> {
    pub(super) fn new(router: &'a Router, table: &'a Table, kind: JobKind, survey: Survey) -> Self {
        thread_local!(static TURN: Cell<usize> = const { Cell::new(0) });
        let (now, serving) = (Instant::now(), table.serving(kind));
        let all = serving.unwrap_or_default();
        // Any board may be the one that has a large key, a custody key or a second core.
        let keyed = kind.hardware().is_some_and(|it| it.caches_public_keys);
        let most = if keyed || table.boards_differ {
            all.len()
        } else {
            CANDIDATES
        };
        let (start, count) = match survey == Survey::InTurn && all.len() > most {
            true => (TURN.replace((TURN.get() + STRIDE) % all.len()), most),
            false => (0, all.len()),
        };
        let boards = (start..start + count).map(|index| &all[index % all.len()]);
        let mut boards: Vec<_> =
            (boards.filter_map(|it| Some((it, it.estimate(kind, now)?)))).collect();
        if boards.len() > most {
            boards.select_nth_unstable_by_key(most, |(_, it)| it.wait + it.overhead + it.job);
            boards.truncate(most);
        }
        let (to_boards, estimates): (Vec<_>, _) = (boards
            .into_iter()
            .map(|(board, it)| ((board, Vec::new()), it)))
        .unzip();
        Self {
            router,
            now,
            estimates: Estimates {
                budget: serving.map_or(Duration::ZERO, |_| router.budget(kind, now)),
                boards: serving.map(|_| estimates),
                gathering: None,
                coming_custody_keys: &table.coming_custody_keys,
            },
            scale: all.len() as f64 / to_boards.len().max(1) as f64,
            has_backlog: router.backlog.len(kind) > 0,
            to_boards,
            to_software: Vec::new(),
            to_prepare: Vec::new(),
            to_backlog: Vec::new(),
            ended: Vec::new(),
        }
    }

    pub(super) fn needs<Stage>(&self, item: &Item<Stage>) -> Needs {
        Needs {
            placement: item.placement,
            waited: self.now - item.arrived,
            time_left: item.deadline - self.now,
            key: None,
            custody_key: item.job.custody_key(),
            second_core: item.recompute == Recompute::Never,
        }
    }

    pub(super) fn needs_with_key(&self, item: &Item<Prepared>) -> Needs {
        let key = item.stage.key.map(|key| (key, item.job.input_bytes()));
        Needs {
            key,
            ..self.needs(item)
        }
    }

    pub(super) fn place(&mut self, mut item: Item<Prepared>) {
        if let Some(failure) = item.obsolete(self.now) {
            return self.fail(item, failure);
        }
        let needs = self.needs_with_key(&item);
        match place(&needs, &self.estimates) {
            Route::Software(reason) => self.compute(item, reason),
            Route::Fail(failure) => self.give_up(item, failure),
            Route::Board(index, time_allowed)
                if !(self.has_backlog && item.placement == Placement::Hardware) =>
            {
                self.estimates.assign(index, &needs);
                item.due = self.now + time_allowed;
                self.send(index, item);
            }
            Route::Board(..) | Route::Wait => self.to_backlog.push(item),
        }
    }

    /// An item that was placed unseen may turn out to need something that the board lacks.
    pub(super) fn send(&mut self, board: usize, item: Item<Prepared>) {
        match &self.estimates.boards {
            Ok(boards) if !self.needs(&item).are_met_by(&boards[board]) => self.place(item),
            _ => self.to_boards[board].1.push(item),
        }
    }

    pub(super) fn compute<Stage>(&mut self, item: Item<Stage>, fallback: Option<Fallback>) {
        let fallbacks = &self.router.context.metrics.fallbacks;
        fallback.inspect(|reason| fallbacks.increment([*reason as usize]));
        self.to_software.push(item.at(Admitted { fallback }));
    }

    pub(super) fn fail<Stage>(&mut self, item: Item<Stage>, failure: Failure) {
        self.ended.push((item.at(()), Err(failure)));
    }

    /// Ends an item for which no board is left, with the fault that it met, if it met one.
    pub(super) fn give_up(&mut self, item: Item<Prepared>, absence: Failure) {
        let fault = item.stage.failures.map(|(_, it)| Failure::BoardFailed(it));
        self.fail(item, fault.unwrap_or(absence));
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        let (router, take) = (self.router, std::mem::take);
        for (board, items) in self.to_boards.drain(..) {
            board.submit(items);
        }
        router.software.submit(take(&mut self.to_software));
        if !self.to_prepare.is_empty() {
            router.software.preparer.submit(take(&mut self.to_prepare));
        }
        if !self.to_backlog.is_empty() {
            router.backlog.push(std::mem::take(&mut self.to_backlog));
            router.context.wake_router.notify_one();
        }
        finish(std::mem::take(&mut self.ended), &router.context.metrics);
    }
}
