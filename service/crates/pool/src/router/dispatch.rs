//! The router's own task: it fails work over, feeds boards from the backlog, and acts on deadlines.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::{
    device::{Handback, Handbacks},
    fault::FaultKind,
    item::{Item, Prepared, grouped},
    kind::JobKind,
    placement::{Absence, Needs, Route, place},
    queue::CANCEL_CHECK,
    request::{Failure, Fallback, Placement},
    router::round::{Round, Router, Survey},
};

/// Hardware-placed work is given up after failing this often, in case it is the cause.
const MAX_ATTEMPTS: u8 = 3;
/// While several kinds wait for boards, each gets so many items in at a time.
const TURN_ITEMS: usize = 16;
/// The most items that wait for one of the few boards that suit them, while others go ahead of them.
const MAX_PASSED: usize = 1024;
/// While any work waits, its deadlines are looked at this often.
const SWEEP_PERIOD: Duration = Duration::from_millis(5);

pub(crate) async fn run(router: &Router, handbacks: &mut Handbacks) {
    let mut next_sweep = Instant::now();
    // The kind whose last turn at the boards is longest ago goes first.
    let (mut served, mut turns) = ([0_u64; JobKind::COUNT], 0);
    loop {
        tokio::select! {
            Some((why, items)) = handbacks.recv() => take_back(router, why, items),
            () = router.context.wake_router.notified() => {}
            () = sleep_until(next_sweep) => next_sweep = sweep(router),
        }
        loop {
            let mut kinds: Vec<_> = router.backlog.waiting().map(|(kind, _)| kind).collect();
            kinds.sort_by_key(|kind| served[kind.0]);
            let (most, before) = (
                if kinds.len() > 1 {
                    TURN_ITEMS
                } else {
                    usize::MAX
                },
                turns,
            );
            for kind in kinds {
                next_sweep = next_sweep.min(Instant::now() + SWEEP_PERIOD);
                if dispatch(router, kind, most) {
                    turns += 1;
                    served[kind.0] = turns;
                }
            }
            // Under steady load there is always more, and handbacks and sweeps must not wait for it.
            if turns == before || !handbacks.is_empty() || next_sweep <= Instant::now() {
                break;
            }
        }
    }
}

/// Calls `act` for each item, within a round for its kind.
fn for_each<Stage>(
    router: &Router,
    items: Vec<Item<Stage>>,
    act: impl Fn(&mut Round<'_>, Item<Stage>),
) {
    for items in grouped(items, |item| item.kind) {
        let table = router.directory.table();
        let mut round = Round::new(router, &table, items[0].kind, Survey::InTurn);
        items.into_iter().for_each(|item| act(&mut round, item));
    }
}

fn take_back(router: &Router, why: Handback, items: Vec<Item<Prepared>>) {
    for_each(router, items, |round, mut item| match why {
        Handback::Unplaced => round.place(item),
        Handback::Overdue(reason) => retire(round, item, reason),
        Handback::Failed(fault) if item.placement != Placement::Hardware => {
            round.compute(item, Some(fault.into()));
        }
        Handback::Failed(fault) => {
            let attempts = 1 + item.stage.failures.map_or(0, |(count, _)| count);
            if fault != FaultKind::Busy {
                if fault == FaultKind::WrongAnswer || attempts >= MAX_ATTEMPTS {
                    return round.fail(item, Failure::BoardFailed(fault));
                }
                item.stage.failures = Some((attempts, fault));
            }
            (router.context.metrics.retries).increment([Fallback::from(fault) as usize]);
            round.place(item);
        }
    });
}

/// Deals with an item that is due. One that is still wanted has waited too long for a board.
fn retire<Stage>(round: &mut Round<'_>, item: Item<Stage>, reason: Fallback) {
    match item.obsolete(round.now) {
        Some(failure) => round.fail(item, failure),
        // Its key may be one that software must not use.
        None if item.placement == Placement::Hardware => round.fail(item, Failure::Deadline),
        None => round.compute(item, Some(reason)),
    }
}

/// Takes what is due out of the queues, and says when to look again.
fn sweep(router: &Router) -> Instant {
    let (now, groups) = (Instant::now(), router.software.groups());
    let due = groups.iter().flat_map(|group| group.queues.sweep(now));
    for_each(router, due.collect(), |round, item| {
        retire(round, item, Fallback::OverBudget)
    });
    let due = router.backlog.sweep(now);
    for_each(router, due, |round, item| {
        retire(round, item, Fallback::OverBudget)
    });
    let busy = groups.iter().any(|it| it.queues.waiting().next().is_some());
    now + if busy { SWEEP_PERIOD } else { CANCEL_CHECK }
}

/// Hands up to `most` waiting items to boards, while the best for them has room, or ends them all
/// if no board can be expected. Returns whether any went to a board.
fn dispatch(router: &Router, kind: JobKind, most: usize) -> bool {
    let (table, backlog) = (router.directory.table(), &router.backlog);
    let mut round = Round::new(router, &table, kind, Survey::Soonest);
    if let Some(failure) = table.serving(kind).err().and_then(Absence::failure) {
        for item in backlog.pop(kind, backlog.len(kind)) {
            round.give_up(item, failure.clone());
        }
        return false;
    }
    let (mut moved, mut passed) = (0, Vec::new());
    while let Some(needs) = backlog.peek(kind, |item| round.needs_with_key(item)) {
        // An item that suits only some boards must not hold up those that another could take.
        if needs.custody_key.is_some() || needs.second_core {
            let untied = Needs {
                custody_key: None,
                second_core: false,
                ..needs
            };
            match [needs, untied].map(|it| place(&it, &round.estimates)) {
                [Route::Fail(_), _] => {
                    (backlog.pop(kind, 1).into_iter()).for_each(|item| round.place(item));
                    continue;
                }
                [Route::Wait, Route::Board(..)] if passed.len() < MAX_PASSED => {
                    passed.extend(backlog.pop(kind, 1));
                    continue;
                }
                _ => {}
            }
        }
        // Unless keys tie them to certain boards, items are all alike here, so they are placed
        // before they are taken.
        let is_tied = needs.key.is_some() || table.boards_differ;
        let (alike, mut boards) = (if is_tied { 1 } else { backlog.len(kind) }, Vec::new());
        while boards.len() < alike.min(most - moved)
            && let Route::Board(index, _) = place(&needs, &round.estimates)
        {
            round.estimates.assign(index, &needs);
            boards.push(index);
        }
        if boards.is_empty() {
            break;
        }
        moved += boards.len();
        for (item, index) in backlog.pop(kind, boards.len()).into_iter().zip(boards) {
            round.send(index, item);
        }
    }
    backlog.put_back(passed);
    moved > 0
}
