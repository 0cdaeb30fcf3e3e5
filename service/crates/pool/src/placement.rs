//! Where an item goes: a pure function of the item and the devices' estimates.

use std::time::Duration;

use kempool_abi::KeyDigest;
use kempool_custody::KeyId;

use crate::{
    device::Estimate,
    request::{Failure, Fallback, Placement},
};

/// Default-placement work is rerun in software once a board has kept it for this many budgets.
const RESCUE_BUDGETS: u32 = 5;
/// The most that an item waits longer on one board than on another, to save a batch.
const MAX_GATHERING: Duration = Duration::from_micros(500);
/// About what it costs to send a board a key, hash it there and copy it into place.
const UPLOAD_TIME_PER_BYTE: Duration = Duration::from_nanos(20);

/// What placement knows of an item.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub(crate) placement: Placement,
    pub(crate) waited: Duration,
    pub(crate) time_left: Duration,
    /// The name and size of its key in a board's cache.
    pub(crate) key: Option<(KeyDigest, usize)>,
    /// What a board needs in order to unwrap its private key.
    pub(crate) custody_key: Option<KeyId>,
    /// Whether software may not check its answer. Two runs on one core prove nothing, because a
    /// stuck bit spoils both alike.
    pub(crate) second_core: bool,
}

impl Needs {
    /// Whether the board can do the job, and have its answer checked.
    pub(crate) fn are_met_by(&self, board: &Estimate) -> bool {
        board.can_unwrap(self.custody_key) && !(self.second_core && board.one_core)
    }
}

/// Why no board takes a kind of job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    /// The server has none at all, so software is no fallback.
    NoBoards,
    /// None has a bitstream for it.
    Unsupported,
    Starting,
    NotLoaded,
    LoadFailed,
    Down,
}

impl Absence {
    fn fallback(self) -> Option<Fallback> {
        match self {
            Self::NoBoards => None,
            Self::Unsupported => Some(Fallback::NoBoard),
            Self::Starting => Some(Fallback::BoardStarting),
            Self::NotLoaded | Self::LoadFailed => Some(Fallback::NotLoaded),
            Self::Down => Some(Fallback::BoardDown),
        }
    }

    /// Why work that must have a board would wait in vain.
    pub(crate) fn failure(self) -> Option<Failure> {
        match self {
            Self::NoBoards | Self::Unsupported => Some(Failure::NoBoard),
            Self::Starting | Self::NotLoaded => None,
            Self::LoadFailed => Some(Failure::LoadFailed),
            Self::Down => Some(Failure::BoardsDown),
        }
    }
}

/// What the devices expect for one kind of job.
pub(crate) struct Estimates<'a> {
    /// The latency that default placement accepts from a board.
    pub(crate) budget: Duration,
    /// The boards to choose from, or why there are none.
    pub(crate) boards: Result<Vec<Estimate>, Absence>,
    /// The board that got the last item, and the latency up to which it gets the next ones too.
    pub(crate) gathering: Option<(usize, Duration)>,
    /// The custody keys that are worth waiting for, though none of these boards may have them.
    pub(crate) coming_custody_keys: &'a [KeyId],
}

#[derive(Debug, PartialEq)]
pub(crate) enum Route {
    /// With the reason, if it is a fallback.
    Software(Option<Fallback>),
    /// To the board at this index, which may keep it for this long.
    Board(usize, Duration),
    /// To wait until the best board has room. Boards' own queues are short, so that a backlog is
    /// shared fairly, and goes to whichever board comes free or joins.
    Wait,
    Fail(Failure),
}

pub(crate) fn place(item: &Needs, estimates: &Estimates) -> Route {
    let boards = match (item.placement, &estimates.boards) {
        (Placement::Software, _) => return Route::Software(None),
        (Placement::Default, Err(absence)) => return Route::Software(absence.fallback()),
        (Placement::Hardware, Err(why)) => return why.failure().map_or(Route::Wait, Route::Fail),
        (_, Ok(boards)) => boards,
    };
    let gathering = estimates.gathering.filter(|&(index, limit)| {
        let board = &boards[index];
        item.key.is_none()
            && item.are_met_by(board)
            && board.queued < board.batch_size
            && latency(board, item) <= limit
    });
    let best = gathering.map(|(index, _)| index).or_else(|| {
        let must = item.placement == Placement::Hardware;
        let useful = (0..boards.len())
            .filter(|&index| (must || !boards[index].no_gain) && item.are_met_by(&boards[index]));
        useful.min_by_key(|&index| latency(&boards[index], item) + upload(&boards[index], item))
    });
    let Some(index) = best else {
        let unwrapped = boards.iter().any(|it| it.can_unwrap(item.custody_key));
        return match item.custody_key {
            Some(id) if estimates.coming_custody_keys.contains(&id) => Route::Wait,
            Some(id) if !unwrapped => Route::Fail(Failure::NoCustodian(id)),
            _ if item.second_core => Route::Fail(Failure::NoSecondCore),
            _ => Route::Software(Some(Fallback::NoGain)),
        };
    };
    let (board, budget) = (&boards[index], estimates.budget);
    if item.placement == Placement::Hardware {
        return match board.queued < board.batch_size && (board.room > 0 || merges(board, item)) {
            true => Route::Board(index, item.time_left),
            false => Route::Wait,
        };
    }
    // A board gets half the time left, and is overtaken at three quarters, so that software can
    // still answer if it hangs.
    match latency(board, item) {
        time if item.waited + time > budget => Route::Software(Some(Fallback::OverBudget)),
        time if time > item.time_left / 2 => Route::Software(Some(Fallback::Deadline)),
        _ => Route::Board(index, (budget * RESCUE_BUDGETS).min(item.time_left * 3 / 4)),
    }
}

impl Estimates<'_> {
    /// Counts an item that goes to this board, for the placement of the next.
    pub(crate) fn assign(&mut self, index: usize, item: &Needs) {
        let Ok(boards) = &mut self.boards else { return };
        let board = &mut boards[index];
        let time = latency(board, item);
        if self
            .gathering
            .is_none_or(|(last, limit)| last != index || time > limit)
        {
            self.gathering = Some((index, time + MAX_GATHERING.min(board.overhead / 2)));
        }
        if !merges(board, item) {
            (board.wait, board.room) = (board.wait + board.step, board.room.saturating_sub(1));
        }
        board.queued += 1;
        if let Some((key, _)) = item.key {
            match board.keys.iter_mut().find(|(other, _)| *other == key) {
                Some((_, waiting)) => *waiting += 1,
                None => board.keys.push((key, 1)),
            }
        }
    }

    /// How soon one of these boards is free, and the requests a second that they answer together.
    pub(crate) fn capacity(&self) -> Option<(Duration, f64)> {
        let boards = self.boards.as_ref().ok()?;
        let rate = |board: &Estimate| board.merge_width as f64 / board.step.as_secs_f64();
        let soonest = boards.iter().map(|board| board.wait).min()?;
        Some((soonest, boards.iter().map(rate).sum()))
    }
}

/// How many items wait on the board with this one's key, if it has that key.
fn waiting_with(board: &Estimate, key: &KeyDigest) -> Option<usize> {
    let found = board.keys.iter().find(|(other, _)| other == key);
    found.map(|(_, waiting)| *waiting)
}

/// Whether the item joins a queued job, and so adds none.
fn merges(board: &Estimate, item: &Needs) -> bool {
    let waiting = item.key.and_then(|(key, _)| waiting_with(board, &key));
    waiting.is_some_and(|waiting| waiting % board.merge_width != 0)
}

/// When the item would be answered. Each full batch ahead must be carried too. Otherwise a board
/// whose link is its limit would look the quickest however long its queue.
fn latency(board: &Estimate, item: &Needs) -> Duration {
    let batches = 1 + board.queued / board.batch_size;
    board.wait + board.overhead * batches as u32 + board.job * u32::from(!merges(board, item))
}

/// The time to send the item's key, unless the board has it or will have.
fn upload(board: &Estimate, item: &Needs) -> Duration {
    let missing = item
        .key
        .filter(|(key, _)| waiting_with(board, key).is_none());
    UPLOAD_TIME_PER_BYTE * missing.map_or(0, |(_, bytes)| bytes as u32)
}
