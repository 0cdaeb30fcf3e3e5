//! A bid is a rate divided by the square of the number of boards that would share it, so boards
//! settle in proportion to the square roots of the rates: a flood gets more boards, but hardly
//! another family's last. Only one board at a time is asked to change to a bitstream, and servers
//! choose it by figures that the agents give to all of them, so they choose the same one.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::{
    bitstreams::demand::Demand,
    board::record::{Health, Record, Status},
    directory::Table,
    kind::JobKind,
    link::{Bid, Bitstream, BoardState},
    router::round::Router,
    view::BoardId,
};

const BID_PERIOD: Duration = Duration::from_millis(250);
/// For this long, default placement is no reason to load what a board was too slow at.
const SLOWNESS_MEMORY: Duration = Duration::from_secs(600);

/// What the loop remembers of a board.
#[derive(Default)]
struct BoardHistory {
    /// What the last bids asked it to change to.
    asked: Vec<Bitstream>,
    /// For each kind that it has served, when default placement may next be a reason to ask for it:
    /// never, if software had to recompute its answers.
    useful_from: BTreeMap<JobKind, Option<Instant>>,
}

/// A board, as it was when these bids were made.
struct Bidder<'a> {
    record: &'a Record,
    status: Status,
    memory: BoardHistory,
}

pub(crate) async fn run(router: &Router) {
    let mut demand = Demand::new(router.context.settings.demand_window);
    let mut memories = BTreeMap::new();
    let [mut periods, mut bids] = [demand.period, BID_PERIOD].map(interval);
    periods.set_missed_tick_behavior(MissedTickBehavior::Delay);
    bids.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = periods.tick() => demand.end_period(&router.arrivals),
            _ = bids.tick() => memories = bid(router, &demand, memories),
        }
    }
}

/// Gives every board its bids, and so sends its next pulse.
fn bid(
    router: &Router,
    demand: &Demand,
    mut memories: BTreeMap<BoardId, BoardHistory>,
) -> BTreeMap<BoardId, BoardHistory> {
    let (records, now) = (router.directory.records(), Instant::now());
    let mut boards = Vec::new();
    for record in records.iter() {
        let mut board = Bidder {
            record,
            status: record.status().clone(),
            memory: memories.remove(&record.id).unwrap_or_default(),
        };
        board.note_usefulness(router, now);
        boards.push(board);
    }
    let market = Market {
        router,
        table: &router.directory.table(),
        demand,
        boards: &boards,
        now,
    };
    let (mut offered, mut changes) = (Vec::new(), Vec::<(BoardId, Bid)>::new());
    for &bitstream in boards.iter().flat_map(Bidder::loadable) {
        let asked = changes.iter().any(|it| it.1.bitstream.overlaps(bitstream));
        if !asked && !offered.contains(&bitstream) {
            offered.push(bitstream);
            changes.extend(market.change_to(bitstream));
        }
    }
    let own = |board: BoardId| {
        changes
            .iter()
            .filter(move |it| it.0 == board)
            .map(|it| it.1)
    };
    for board in &boards {
        let present = board.destination().and_then(|it| market.bid(board, it));
        let bids = present.into_iter().chain(own(board.record.id));
        board.record.bids.send_replace(bids.collect());
    }
    memories.clear();
    for mut board in boards {
        board.memory.asked = own(board.record.id).map(|bid| bid.bitstream).collect();
        memories.insert(board.record.id, board.memory);
    }
    memories
}

impl Bidder<'_> {
    fn note_usefulness(&mut self, router: &Router, now: Instant) {
        let device = match &self.status.health {
            Health::Ready(device, _) => device,
            // Its agent may come back with other bitstreams.
            Health::Down(_) => return self.memory.useful_from.clear(),
            _ => return,
        };
        for kind in JobKind::all() {
            if let Some(estimate) = device.estimate(kind, now) {
                let slow = estimate.overhead + estimate.job > router.budget(kind, now);
                let from = (!estimate.no_gain).then(|| now + SLOWNESS_MEMORY * slow.into());
                self.memory.useful_from.insert(kind, from);
            }
        }
    }

    fn loadable(&self) -> &[Bitstream] {
        &self.status.view.agent.loadable
    }

    /// The bitstream that the board holds or is changing to, unless it is out of service.
    fn destination(&self) -> Option<Bitstream> {
        let (status, state) = (&self.status, self.status.health.state());
        let in_service = !status.leaving && (state == BoardState::Ready || state.will_be_ready());
        let loading = status.view.agent.loading.as_ref().map(|(it, _)| *it);
        loading.or(status.held).filter(|_| in_service)
    }

    fn holds(&self, bitstream: Bitstream) -> bool {
        self.destination().is_some_and(|it| it.overlaps(bitstream))
    }

    /// Whether it is still loading or testing this bitstream.
    fn is_changing_to(&self, bitstream: Bitstream) -> bool {
        let state = self.status.health.state();
        let unsettled = matches!(state, BoardState::Loading | BoardState::SelfTest);
        (unsettled || self.status.view.agent.loading.is_some()) && self.holds(bitstream)
    }

    /// Whether the board would take a bid to change to this bitstream.
    fn could_change_to(&self, bitstream: Bitstream) -> bool {
        matches!(self.status.health, Health::Ready(..) | Health::Testing)
            && self.status.view.agent.loading.is_none()
            && self.destination().is_some_and(|it| !it.overlaps(bitstream))
            && self.loadable().contains(&bitstream)
    }

    /// Lower for a board that would be missed less. Worths within a factor of two are mostly equal.
    fn reluctance(&self) -> (i32, bool, bool, &str, &str) {
        let (pulse, name) = (&self.status.pulse, &self.status.view.name);
        let worth = pulse.worth.log2().floor() as i32;
        (
            worth,
            !pulse.free,
            !pulse.idle,
            name,
            &self.status.view.address,
        )
    }
}

struct Market<'a> {
    router: &'a Router,
    table: &'a Table,
    demand: &'a Demand,
    boards: &'a [Bidder<'a>],
    now: Instant,
}

impl Market<'_> {
    /// The board to ask for this bitstream, and its bid. None is asked while another changes to it.
    fn change_to(&self, bitstream: Bitstream) -> Option<(BoardId, Bid)> {
        let boards = || self.boards.iter();
        if boards().any(|it| it.is_changing_to(bitstream)) {
            return None;
        }
        let able = boards().filter(|it| it.could_change_to(bitstream));
        let bids = able.filter_map(|board| Some((board, self.bid(board, bitstream)?)));
        let (best, bid) = bids.min_by_key(|(board, _)| board.reluctance())?;
        // A board that was asked may have begun to load, and not yet said so. These bids withdraw
        // that request, and only the next may ask another.
        let others = boards().filter(|board| board.record.id != best.record.id);
        let mut asked = others.flat_map(|board| &board.memory.asked);
        (!asked.any(|it| it.overlaps(bitstream))).then_some((best.record.id, bid))
    }

    fn bid(&self, board: &Bidder<'_>, bitstream: Bitstream) -> Option<Bid> {
        let (backlog, settings) = (&self.router.backlog, &self.router.context.settings);
        let avoids_one_core = settings.cross_check && settings.checked_share < 1.0;
        let kinds: Vec<_> = JobKind::all().filter(|it| it.runs_on(bitstream)).collect();
        let hardware = || kinds.iter().map(|&kind| (kind, true));
        let useful = |kind: &&JobKind| match board.memory.useful_from.get(kind) {
            Some(from) => from.is_some_and(|it| it <= self.now),
            None => !(avoids_one_core && kind.hardware().is_some_and(|it| it.codec.has_one_core())),
        };
        let default = kinds.iter().filter(useful).map(|&kind| (kind, false));
        let waiting = kinds.iter().map(|&kind| backlog.len(kind)).sum();
        let rate =
            self.demand.rate(hardware().chain(default)) + self.demand.rate_of_backlog(waiting);
        if rate == 0.0 && waiting == 0 {
            return None;
        }

        let holds = board.holds(bitstream);
        let holders = self.boards.iter().filter(|it| it.holds(bitstream)).count();
        let sharers = holders + usize::from(!holds);
        let unserved = kinds.iter().filter(|&&it| self.table.serving(it).is_err());
        let oldest = unserved.filter_map(|&kind| backlog.oldest(kind)).min();
        Some(Bid {
            bitstream,
            rate: rate / (sharers * sharers) as f64,
            needed: sharers == 1 && (waiting > 0 || self.demand.rate(hardware()) > 0.0),
            waited: (oldest.filter(|_| sharers == 1 || holds)).map(|arrived| self.now - arrived),
        })
    }
}
