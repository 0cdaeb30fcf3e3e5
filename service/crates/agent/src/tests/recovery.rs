//! Faults of the hardware and of its platform, and stopping.

use super::*;

const IMPATIENT: Setup = Setup {
    timeout: SHORT_TIMEOUT,
    ..USUAL
};

#[test]
fn a_hang_drops_every_batch_and_the_board_recovers() {
    let rig = Rig::ready(IMPATIENT);
    let answers = [rig.start(1), rig.start(2), rig.submit(3)];
    assert!(rig.holds_a_batch());
    rig.fpga.logic().clock_stopped = true;
    for answer in answers {
        let status = outcome(answer).err().unwrap();
        let expected = "the batch was dropped: a batch did not finish in";
        assert!(status.code() == Code::Aborted && status.message().starts_with(expected));
    }
    let status = rig.wait_for(|status| status.epoch == 2);
    assert_eq!(status.state(), State::Ready);
    assert_eq!(rig.events().last(), Some(&Event::Wiped));
    assert!(!rig.holds_a_batch());
    rig.release();
    assert_answered(rig.submit(4), 4);
}

#[test]
fn a_board_is_recovering_and_takes_nothing_until_its_wipe_has_finished() {
    let rig = Rig::ready(USUAL);
    rig.fpga.logic().stuck = true;
    (rig.board).update(|state, _| state.reset = Some("it was late".into()));
    rig.reach(State::Recovering);
    let refusal = "the board is recovering: it was late";
    assert_refused(rig.offer(1, None), Code::Unavailable, refusal);
    rig.fpga.logic().stuck = false;
    assert_eq!(rig.reach(State::Ready).epoch, 2);
}

#[test]
fn a_board_that_cannot_be_wiped_fails() {
    let rig = Rig::ready(IMPATIENT);
    let answer = rig.start(1);
    rig.fpga.logic().stuck = true;
    rig.fpga.logic().clock_stopped = true;
    assert_eq!(outcome(answer).err().unwrap().code(), Code::Aborted);
    rig.reach(State::Failed);
    let refusal = "the board is failed: a wipe did not finish in 0.01 s";
    assert_refused(rig.offer(2, None), Code::Unavailable, refusal);
    assert!(!rig.holds_a_batch());
    assert!(!rig.board.stop());
}

/// Were it ready again after a wipe, it would draw batches only to drop them.
#[test]
fn an_unforeseen_error_of_the_platform_fails_the_board_and_wipes_it() {
    let rig = Rig::ready(USUAL);
    let answer = rig.start(1);
    rig.fpga.logic().invalidate_fails = true;
    rig.release();
    let dropped = "the batch was dropped: can't invalidate";
    assert_refused(outcome(answer), Code::Aborted, dropped);
    let status = rig.wait_for(|status| status.state() == State::Failed || status.epoch > 1);
    assert_eq!((status.state(), status.epoch), (State::Failed, 1));
    assert_eq!(rig.events().last(), Some(&Event::Wiped));
    assert!(!rig.holds_a_batch());
}

#[test]
fn stopping_answers_every_caller_and_wipes() {
    let rig = Rig::ready(USUAL);
    let answers = [rig.start(1), rig.start(2), rig.submit(3)];
    assert!(rig.board.stop());
    for mut answer in answers {
        let dropped = "the batch was dropped: the agent is exiting";
        assert_refused(answer.try_recv().unwrap(), Code::Aborted, dropped);
    }
    assert_eq!(rig.events().last(), Some(&Event::Wiped));
    assert!(!rig.holds_a_batch());
    let refusal = "the board is stopping: the agent is exiting";
    assert_refused(rig.offer(4, None), Code::Unavailable, refusal);
}
