//! The order in which software's threads take work, and which thread does it.

use std::{
    sync::{Arc, Mutex},
    thread::{self, ThreadId},
};

use super::*;
use crate::{
    item::{Admitted, Call, Item},
    kind::JobKind,
    permit::Capacity,
    workers::{Chunks, WorkerGroup},
};

type Log = Arc<Mutex<Vec<(Owner, Operation, ThreadId)>>>;

/// One thread that only notes what it is given, and says that each job took `time`.
fn group(time: Option<Duration>) -> (Arc<WorkerGroup>, Log) {
    let log = Log::default();
    let notes = Arc::clone(&log);
    let work = move |chunk: Vec<Item<Admitted>>| {
        let note = |it: &Item<_>| (it.owner(), it.kind.operation(), thread::current().id());
        notes.lock().unwrap().extend(chunk.iter().map(note));
        time
    };
    (WorkerGroup::new(1, Chunks::Inline, Box::new(work)), log)
}

fn items(owner: Owner, jobs: Vec<Job>) -> Vec<Item<Admitted>> {
    let call = Arc::new(Call {
        owner,
        cancelled: false.into(),
        inbox: Mutex::default(),
    });
    let capacity = Capacity::new(&settings().limits);
    let mut room = capacity.permit(JobKind::of(&jobs[0]), Placement::Software);
    let requests = requests(jobs, Placement::Software, MINUTE).into_iter();
    (requests.map(|it| Item::new(it, &call, &mut room, Instant::now()))).collect()
}

/// In virtual time, a sleep ends only once no worker is running.
async fn done(log: &Log) -> Vec<(Owner, Operation, ThreadId)> {
    sleep(ms(1)).await;
    std::mem::take(&mut log.lock().unwrap())
}

#[tokio::test(start_paused = true)]
async fn kinds_take_turns_and_within_each_its_owners_do() {
    use Operation::{Decap, Encap};
    let (group, log) = group(None);
    let [greedy, modest] = [(); 2].map(|()| Owner::unique());
    let mut all = items(greedy, encaps(3));
    all.extend(items(modest, encaps(1)));
    all.extend(items(greedy, sample_jobs(&ALGORITHMS[2], Decap, 1, 0)));
    group.submit(all);
    let turns: Vec<_> = done(&log).await.iter().map(|it| (it.0, it.1)).collect();
    let owners = [greedy, greedy, modest, greedy, greedy];
    let expected = owners.into_iter().zip([Encap, Decap, Encap, Encap, Encap]);
    assert_eq!(turns, Vec::from_iter(expected));
}

#[tokio::test(start_paused = true)]
async fn a_little_quick_work_is_done_inline_and_any_other_by_workers() {
    let is_inline = async |jobs: fn(usize) -> Vec<Job>, count, time| {
        let (group, log) = group(time);
        group.submit(items(Owner::unique(), jobs(1)));
        done(&log).await;
        group.submit(items(Owner::unique(), jobs(count)));
        let notes = done(&log).await;
        assert_eq!(notes.len(), count);
        notes[0].2 == thread::current().id()
    };
    let quick = Some(Duration::from_micros(19));
    assert!(is_inline(encaps, 1, quick).await);
    assert!(is_inline(encaps, 9, quick).await);
    assert!(!is_inline(encaps, 10, quick).await);
    assert!(!is_inline(encaps, 1, Some(ms(1))).await);
    assert!(!is_inline(encaps, 1, None).await);
    let decaps = |count| large(Operation::Decap, count, 0);
    assert!(
        !is_inline(decaps, 1, quick).await,
        "its key may need preparing"
    );
}

#[tokio::test(start_paused = true)]
async fn jobs_that_come_one_by_one_go_to_workers_only_once_they_pile_up() {
    for (count, is_inline) in [(25, true), (26, false)] {
        let (group, log) = group(Some(Duration::from_micros(19)));
        let submit_one = || group.submit(items(Owner::unique(), encaps(1)));
        submit_one();
        done(&log).await;
        (0..count).for_each(|_| submit_one());
        let notes = done(&log).await;
        assert_eq!(notes.len(), count);
        assert_eq!(notes[0].2 == thread::current().id(), is_inline);
    }
}
