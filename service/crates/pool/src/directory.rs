//! The boards, and which of them serve each kind of job. Reading takes a lock only after a change.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arc_swap::{ArcSwap, Guard};
use kempool_custody::KeyId;
use tokio::time::Instant;

use crate::{
    board::record::{Health, Record, Status},
    device::{BoardDevice, Context},
    kind::JobKind,
    link::{Bitstream, BoardState},
    placement::Absence,
};

pub(crate) struct Directory {
    context: Arc<Context>,
    records: ArcSwap<Vec<Arc<Record>>>,
    table: ArcSwap<Table>,
    pub(crate) expects_boards: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Table {
    /// [`Context::version`], from before the boards were read.
    version: Option<u64>,
    serving: Vec<Result<Vec<BoardDevice>, Absence>>,
    /// Whether an item may suit only some of the boards that serve its kind: their custody rings
    /// differ, or only some have a second core.
    pub(crate) boards_differ: bool,
    /// The custody keys of boards that will be ready soon.
    pub(crate) coming_custody_keys: Vec<KeyId>,
}

impl Table {
    /// The boards that serve this kind, of which there is at least one, or why there are none.
    pub(crate) fn serving(&self, kind: JobKind) -> Result<&[BoardDevice], Absence> {
        self.serving[kind.0].as_deref().map_err(|absence| *absence)
    }
}

impl Directory {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            records: ArcSwap::default(),
            expects_boards: false.into(),
            table: ArcSwap::default(),
        }
    }

    /// Every board, in the order they were attached.
    pub(crate) fn records(&self) -> Arc<Vec<Arc<Record>>> {
        self.records.load_full()
    }

    pub(crate) fn edit(&self, change: impl Fn(&mut Vec<Arc<Record>>)) {
        self.records.rcu(|records| {
            let mut records = records.to_vec();
            change(&mut records);
            records
        });
        self.context.boards_changed();
    }

    /// Whoever finds the table out of date makes it afresh, so a change counts from the next call.
    pub(crate) fn table(&self) -> Guard<Arc<Table>> {
        let (version, table) = (Some(self.context.version()), self.table.load());
        if table.version == version {
            return table;
        }
        let mut boards: Vec<_> = (self.records().iter().map(|it| it.status().clone())).collect();
        boards.retain(|board| !board.leaving);
        let serving = |kind| match boards.is_empty() && !self.expects_boards.load(Relaxed) {
            true => Err(Absence::NoBoards),
            false => serving(&boards, kind),
        };
        let serving = Vec::from_iter(JobKind::all().map(serving));
        let cores_differ = (JobKind::all().zip(&serving))
            .any(|(kind, devices)| only_some_have_one_core(devices.iter().flatten(), kind));
        let ready = (boards.iter()).filter(|it| it.health.state() == BoardState::Ready);
        let rings =
            Vec::from_iter(ready.filter_map(|it| Some(&it.view.build.as_ref()?.custody_keys)));
        // A board that has just reported another ring is about to test itself again.
        let is_coming = |it: &&Status| match (it.health.state(), &it.view.build) {
            (BoardState::Ready, Some(build)) => *build.custody_keys != *it.view.agent.custody_keys,
            (state, _) => state.will_be_ready(),
        };
        let coming = boards.iter().filter(is_coming);
        let table = Arc::new(Table {
            version,
            serving,
            boards_differ: cores_differ || rings.windows(2).any(|pair| pair[0] != pair[1]),
            coming_custody_keys: coming
                .flat_map(|it| it.view.agent.custody_keys.clone())
                .collect(),
        });
        self.table.store(Arc::clone(&table));
        Guard::from_inner(table)
    }
}

fn only_some_have_one_core<'a>(
    devices: impl Iterator<Item = &'a BoardDevice>,
    kind: JobKind,
) -> bool {
    let now = Instant::now();
    let one_core = Vec::from_iter(devices.filter_map(|it| Some(it.estimate(kind, now)?.one_core)));
    one_core.contains(&true) && one_core.contains(&false)
}

fn serving(boards: &[Status], kind: JobKind) -> Result<Vec<BoardDevice>, Absence> {
    let now = Instant::now();
    let device = |board: &Status| match &board.health {
        Health::Ready(device, _) => device.estimate(kind, now).map(|_| Arc::clone(device)),
        _ => None,
    };
    let devices: Vec<_> = boards.iter().filter_map(device).collect();
    let states = || boards.iter().map(|board| board.health.state());
    let ready = || (boards.iter()).filter(|board| board.health.state() == BoardState::Ready);
    let serves = |bitstream: &Bitstream| kind.runs_on(*bitstream);
    Err(if !devices.is_empty() {
        return Ok(devices);
    } else if kind.hardware().is_none() {
        Absence::Unsupported
    } else if states().any(BoardState::will_be_ready) {
        Absence::Starting
    } else if ready().flat_map(|it| &it.view.agent.loadable).any(serves) {
        Absence::NotLoaded
    } else if ready().flat_map(|it| &it.view.agent.barred).any(serves) {
        Absence::LoadFailed
    } else if states().any(|state| state != BoardState::Ready) {
        Absence::Down
    } else {
        Absence::Unsupported
    })
}
