//! The key cache under the queue.

use super::*;

#[test]
fn a_waiting_batch_pins_its_key_until_it_ends_or_leaves() {
    let rig = Rig::ready(Setup {
        waiting: 8,
        ..USUAL
    });
    let running = [1, 2].map(|mark| rig.submit_keyed(mark, true));
    rig.await_event(Event::Submitted(2));
    let leaving = rig.submit_keyed(3, true);
    assert!(rig.offer(4, key(4, false)).unwrap().is_none());
    let full = "batches are using all 3 cached keys";
    assert_refused(rig.offer(4, key(4, true)), Code::ResourceExhausted, full);
    drop(leaving);
    let (sender, follower) = (rig.submit_keyed(4, true), rig.submit_keyed(4, false));
    drop(sender);
    rig.release();
    for (answer, mark) in running.into_iter().zip(1..).chain([(follower, 4)]) {
        assert_answered_from_key(answer, mark);
    }
}

#[test]
fn keys_are_forgotten_after_a_hang() {
    let rig = Rig::ready(Setup {
        timeout: SHORT_TIMEOUT,
        ..USUAL
    });
    rig.fpga.logic().clock_stopped = true;
    assert!(outcome(rig.submit_keyed(1, true)).is_err());
    rig.wait_for(|status| status.epoch == 2);
    assert!(rig.offer(1, key(1, false)).unwrap().is_none());
    rig.release();
    assert_answered_from_key(rig.submit_keyed(1, true), 1);
}
