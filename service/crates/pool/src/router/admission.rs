//! Lets new work in, on its caller's own thread, or refuses it at once.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    device::Device,
    item::{Admitted, Call, Item, grouped},
    kind::JobKind,
    permit::Permit,
    placement::{Route, place},
    queue::Queues,
    request::{Failure, Owner, Placement, Request},
    router::round::{Round, Router, Survey},
    software::guarded,
};

/// Takes in requests that came together. Only earlier work counts against them, so an idle server
/// never refuses part of a batch for being late.
pub(crate) fn admit(router: &Router, call: &Arc<Call>, requests: Vec<Request>) {
    let table = router.directory.table();
    for requests in grouped(requests, |it| (JobKind::of(&it.job), it.placement)) {
        let (kind, placement) = (JobKind::of(&requests[0].job), requests[0].placement);
        count_arrivals(router, kind, placement, requests.len());
        let mut round = Round::new(router, &table, kind, Survey::Some);
        let mut wait = Wait::new(router, &round, (kind, placement), call.owner);
        let (mut room, admitted) = reserve(router, &mut round, call.owner, &requests);
        for (index, request) in requests.into_iter().enumerate() {
            let item = Item::new(request, call, &mut room, round.now);
            match item.obsolete(round.now) {
                Some(failure) => round.fail(item, failure),
                None if index >= admitted => round.fail(item, Failure::QueueFull),
                None => route(&mut round, item, &mut wait),
            }
        }
    }
}

/// Why so many requests of one kind should all be refused before they are even made, if they should.
pub(crate) fn refusal(
    router: &Router,
    (kind, placement): (JobKind, Placement),
    owner: Owner,
    count: usize,
    deadline: Instant,
) -> Option<Failure> {
    let table = router.directory.table();
    let round = Round::new(router, &table, kind, Survey::Some);
    let below_share = || match placement {
        Placement::Hardware => router.backlog.is_below_share(kind, owner),
        _ => (router.software.group_for(kind).queues).is_below_share(kind, owner),
    };
    let boards_may_help = placement == Placement::Default && round.absence().is_none();
    if router.capacity.is_crowded(kind, placement, count) && !below_share() {
        return Some(Failure::QueueFull);
    }
    let mut wait = Wait::new(router, &round, (kind, placement), owner);
    (!boards_may_help && wait.is_too_long(deadline - round.now)).then_some(Failure::Overloaded)
}

pub(crate) fn count_arrivals(router: &Router, kind: JobKind, placement: Placement, count: usize) {
    if placement != Placement::Software {
        let hardware = usize::from(placement == Placement::Hardware);
        router.arrivals.add([kind.0, hardware], count as u64);
    }
}

/// Gives room for as many of the first requests as fit, and their number. An owner with less than
/// its share of a full queue gets the room of the newest items of whoever has most.
fn reserve(
    router: &Router,
    round: &mut Round<'_>,
    owner: Owner,
    requests: &[Request],
) -> (Permit, usize) {
    let (kind, placement) = (JobKind::of(&requests[0].job), requests[0].placement);
    let sizes = || requests.iter().map(|request| request.job.own_bytes());
    let mut room = router.capacity.permit(kind, placement);
    let fitted = router.capacity.reserve(&mut room, sizes());
    if fitted == requests.len() {
        return (room, fitted);
    }
    fn displace<Stage>(items: Vec<Item<Stage>>, room: &mut Permit, round: &mut Round<'_>) {
        for mut item in items {
            room.absorb(&mut item.permit);
            round.fail(item, Failure::QueueFull);
        }
    }
    let (software, missing) = (router.software.group_for(kind), requests.len() - fitted);
    if placement == Placement::Hardware {
        let items = router.backlog.displace(kind, owner, fitted, missing);
        displace(items, &mut room, round);
    } else {
        let items = software.queues.displace(kind, owner, fitted, missing);
        displace(items, &mut room, round);
    }
    let fitted = router.capacity.reserve(&mut room, sizes());
    (room, fitted)
}

fn route(round: &mut Round<'_>, mut item: Item<Admitted>, wait: &mut Wait<'_>) {
    let needs = round.needs(&item);
    let route = match item.placement {
        // A bad key must get its own error whatever state the boards are in, so it is checked first.
        Placement::Hardware => Route::Wait,
        _ => place(&needs, &round.estimates),
    };
    match route {
        Route::Software(_) | Route::Wait if wait.is_too_long(needs.time_left) => {
            round.fail(item, Failure::Overloaded);
        }
        Route::Software(reason) => round.compute(item, reason),
        _ if item.job.needs_preparing() => {
            if let Route::Board(_, patience) = route {
                item.due = round.now + patience;
            }
            round.to_prepare.push(item);
        }
        _ => match guarded(|| item.job.check_keys()) {
            Ok(()) => round.place(item.into_prepared()),
            Err(failure) => round.fail(item, failure),
        },
    }
}

/// How long the work that is here already would keep an owner's new item waiting: for a board
/// under hardware placement, and else for software. It is zero where nothing is known.
struct Wait<'a> {
    /// Until a device is free, and then for all that is queued.
    first: Duration,
    queued: Duration,
    /// Other owners count only for their turns. That takes a lock, so it is asked only if it matters.
    part_ahead: Option<Box<dyn FnOnce() -> f64 + 'a>>,
}

impl<'a> Wait<'a> {
    fn new(
        router: &'a Router,
        round: &Round<'_>,
        (kind, placement): (JobKind, Placement),
        owner: Owner,
    ) -> Self {
        fn part<S>(
            queues: &Queues<S>,
            kind: JobKind,
            owner: Owner,
        ) -> Box<dyn FnOnce() -> f64 + '_> {
            Box::new(move || queues.part_ahead_of(kind, owner))
        }
        let (first, queued, part_ahead) = if placement == Placement::Hardware {
            let (first, rate) = round.estimates.capacity().unwrap_or_default();
            let seconds = router.backlog.len(kind) as f64 / (rate * round.scale);
            let queued = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            (first, queued, part(&router.backlog, kind, owner))
        } else {
            let estimate = router
                .software
                .estimate(kind, round.now)
                .unwrap_or_default();
            let queues = &router.software.group_for(kind).queues;
            (Duration::ZERO, estimate.wait, part(queues, kind, owner))
        };
        Self {
            first,
            queued,
            part_ahead: Some(part_ahead),
        }
    }

    fn is_too_long(&mut self, time_left: Duration) -> bool {
        let over = |wait: &Self| wait.first.saturating_add(wait.queued) > time_left / 2;
        if over(self)
            && let Some(part_ahead) = self.part_ahead.take()
        {
            self.queued = self.queued.mul_f64(part_ahead());
        }
        over(self)
    }
}
