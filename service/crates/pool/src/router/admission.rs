//! Lets new work in, on its caller's own thread, or refuses it at once.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    device::Device,
    item::{Admitted, Call, Item, grouped},
    kind::JobKind,
    placement::{Route, place},
    request::{Failure, Owner, Placement, Request},
    router::round::{Queue, Round, Router, Survey},
    software::guarded,
};

/// Takes in requests that came together. Only earlier work counts against them, so an idle server
/// never refuses part of a batch for being late.
pub(crate) fn admit(router: &Router, call: &Arc<Call>, requests: Vec<Request>) {
    let table = router.directory.table();
    for mut requests in grouped(requests, |it| (JobKind::of(&it.job), it.placement)) {
        let (kind, placement) = (JobKind::of(&requests[0].job), requests[0].placement);
        let (queue, owner, count) = ((kind, placement), call.owner, requests.len());
        count_arrivals(router, queue, count);
        let mut round = Round::new(router, &table, kind, Survey::InTurn);
        let soonest = requests.iter().map(|request| request.deadline).min();
        let wait = wait(router, &round, queue, owner, soonest.unwrap_or(round.now));

        let size = |request: &Request| request.job.own_bytes();
        let mut room = router.capacity.permit(kind, placement);
        let mut fitted = router
            .capacity
            .reserve(&mut room, requests.iter().map(size));
        if fitted < count {
            // Work that would be late anyway must not push another owner's out.
            let is_late =
                |it: &Request| it.deadline <= round.now || wait > (it.deadline - round.now) / 2;
            requests.sort_by_key(is_late);
            let unplaced = fitted..requests.partition_point(|request| !is_late(request));
            for mut item in router.queues_for(queue).displace(kind, owner, unplaced) {
                room.absorb(&mut item.permit);
                round.fail(item, Failure::QueueFull);
            }
            fitted = router
                .capacity
                .reserve(&mut room, requests.iter().map(size));
        }
        for (index, mut request) in requests.into_iter().enumerate() {
            request.recompute = (request.recompute).applied(&request.job, &router.context.settings);
            let item = Item::new(request, call, &mut room, round.now);
            match item.obsolete(round.now) {
                Some(failure) => round.fail(item, failure),
                None if index >= fitted => round.fail(item, Failure::QueueFull),
                None => route(&mut round, item, wait),
            }
        }
    }
}

fn route(round: &mut Round<'_>, mut item: Item<Admitted>, wait: Duration) {
    let needs = round.needs(&item);
    let route = match item.placement {
        // A bad key must get its own error whatever state the boards are in, so it is checked first.
        Placement::Hardware => Route::Wait,
        _ => place(&needs, &round.estimates),
    };
    match route {
        Route::Software(_) | Route::Wait if wait > needs.time_left / 2 => {
            round.fail(item, Failure::Overloaded);
        }
        Route::Software(reason) => round.compute(item, reason),
        _ if item.job.needs_preparing() => {
            if let Route::Board(_, time_allowed) = route {
                item.due = round.now + time_allowed;
            }
            round.to_prepare.push(item);
        }
        _ => match guarded(|| item.job.check_keys()) {
            Ok(()) => round.place(item.into_prepared()),
            Err(failure) => round.fail(item, failure),
        },
    }
}

/// Why so many requests for one queue should be refused before they are even made, if they should.
pub(crate) fn refusal(
    router: &Router,
    (queue, count): (Queue, usize),
    owner: Owner,
    deadline: Instant,
) -> Option<Failure> {
    let (kind, placement) = queue;
    if router.capacity.is_crowded(kind, placement, count)
        && !router.queues_for(queue).is_below_share(kind, owner)
    {
        return Some(Failure::QueueFull);
    }
    let table = router.directory.table();
    let round = Round::new(router, &table, kind, Survey::InTurn);
    let mut boards = round.estimates.boards.iter().flatten();
    let boards_may_help = placement == Placement::Default && boards.any(|it| !it.no_gain);
    let time_left = deadline - round.now;
    let late = !time_left.is_zero() && wait(router, &round, queue, owner, deadline) > time_left / 2;
    (late && !boards_may_help).then_some(Failure::Overloaded)
}

pub(crate) fn count_arrivals(router: &Router, (kind, placement): Queue, count: usize) {
    if placement != Placement::Software {
        let hardware = usize::from(placement == Placement::Hardware);
        router.arrivals.add([kind.0, hardware], count as u64);
    }
}

/// How long the work that is here already would keep an owner's new item waiting: for a board
/// under hardware placement, and else for software. It is zero where nothing is known.
fn wait(router: &Router, round: &Round<'_>, queue: Queue, owner: Owner, due: Instant) -> Duration {
    let (kind, placement) = queue;
    let (first, queued) = if placement == Placement::Hardware {
        let (first, rate) = round.estimates.capacity().unwrap_or_default();
        let seconds = router.backlog.len(kind) as f64 / (rate * round.scale);
        (
            first,
            Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        )
    } else {
        let estimate = router.software.estimate(kind, round.now);
        (Duration::ZERO, estimate.unwrap_or_default().wait)
    };
    // Other owners count only for their turns. That takes a lock, so it is asked only if it matters.
    match first + queued > (due - round.now) / 2 {
        true => first + queued.mul_f64(router.queues_for(queue).part_ahead_of(kind, owner)),
        false => first + queued,
    }
}
