"""Three virtual boards fail in every way, under load of default placement that is all verified."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kempool
from pool_rig import MCELIECE, MLKEM, Front, Load
from testkit import keys, mceliece
from testkit.serving import FIRST_START, wait_until

AGENT_OPTIONS = ["--quarantine=3600", "--probation=20"]
TRAFFIC = f"--alg {MLKEM} --op keygen,encap,decap --rate 8"
STEADY = {"KEMPOOL_POOL_DEMAND_WINDOW": "24h"}


@pytest.fixture(scope="module")
def front(boards, tmp_path_factory):
    with Front(tmp_path_factory.mktemp("front"), boards, **STEADY) as server:
        yield server


@contextlib.contextmanager
def flawless_load(front):
    restore(front)
    with Load(front, TRAFFIC) as load:
        load.go_on(5)
        yield load
        restore(front)

        def mostly_on_boards():
            on_boards, in_software = load.counts()
            return on_boards > in_software + 8

        wait_until(mostly_on_boards, "the boards to do most of the work")
    load.assert_flawless()


def restore(front):
    """On a loaded machine, late batches may add up to a quarantine that no test has asked for."""

    def all_ready():
        rows = front.client.boards()
        for row in rows:
            if row.state == "quarantined" and "faults within" in row.reason:
                front.client.resume_board(row.name)
        return all(row.state == "ready" and not row.loading for row in rows)

    wait_until(all_ready, "all boards", FIRST_START)


@contextlib.contextmanager
def alone(front, board):
    """Gives one board all the work, so that whatever befalls it befalls a caller's job."""
    others = [other.name for other in front.boards if other is not board]
    for name in others:
        front.client.drain_board(name)
    try:
        yield lambda: [front.client.resume_board(name) for name in others]
    finally:
        for name in others:
            front.client.resume_board(name)


def lost(front, *reasons):
    """How many jobs boards have taken and not answered."""
    return sum(front.metric("kempool_fallbacks_total", reason=reason) for reason in reasons)


def holds_a_job(front, board):
    """Waits until a stopped board has work, beyond any whose reply is still on its way."""
    wait_until(lambda: (row := front.view(board)).queued > 2 or row.state != "ready", "a job")


def kill(front, board, relieve):
    board.process.suspend()
    holds_a_job(front, board)
    board.kill()
    relieve()
    front.reach(board, state="down")
    board.restart()


def stop(front, board, relieve):
    board.process.suspend()
    holds_a_job(front, board)
    relieve()
    front.reach(board, state="down")
    board.process.resume()


def cut(front, board, relieve):
    board.cable.cut()
    holds_a_job(front, board)
    relieve()
    front.reach(board, state="down")
    board.cable.mend()


def once(switch):
    def strike(front, board, relieve):
        faults = front.view(board).faults
        board.switch(switch).touch()
        wait_until(lambda: not board.switch(switch).exists(), "the fault to strike")
        relieve()
        wait_until(lambda: front.view(board).faults > faults, "the fault to be noticed")

    return strike


@pytest.mark.parametrize(
    ("index", "fault", "reasons"),
    [
        pytest.param(0, kill, ["board_error"], id="SIGKILL"),
        pytest.param(1, stop, ["board_timeout"], id="SIGSTOP"),
        pytest.param(2, cut, ["board_timeout"], id="cut link"),
        pytest.param(0, once("hang"), ["board_timeout"], id="hung core"),
        pytest.param(1, once("short"), ["bad_reply"], id="short result"),
        pytest.param(2, once("stale"), ["bad_reply"], id="stale result"),
    ],
)
def test_a_fault_under_a_job_fails_no_request(front, index, fault, reasons):
    board = front.boards[index]
    with flawless_load(front) as load:
        before = lost(front, *reasons)
        # It may strike a known-answer test instead.
        for _attempt in range(4):
            with alone(front, board) as relieve:
                load.go_on(3)
                fault(front, board, relieve)
            restore(front)
            if lost(front, *reasons) > before:
                break
        assert lost(front, *reasons) > before, "no job was in flight"
        jobs = front.view(board).jobs
        with alone(front, board):
            wait_until(lambda: front.view(board).jobs > jobs, "the board to work again")


def test_the_loss_of_all_boards_fails_no_request(front):
    with flawless_load(front) as load:
        before = lost(front, "board_error", "board_timeout")
        for board in front.boards:
            board.process.suspend()
        wait_until(
            lambda: any(it.queued > 2 or it.state != "ready" for it in front.client.boards()),
            "a job",
        )
        for board in front.boards:
            board.kill()
        for board in front.boards:
            front.reach(board, state="down")
        load.go_on(5)
        assert lost(front, "board_error", "board_timeout") > before
        with pytest.raises(kempool.BoardUnavailableError):
            front.client.keygen(MLKEM, placement="hardware")
        for board in front.boards:
            board.restart()


@contextlib.contextmanager
def never_idle(front):
    """Keeps two batches on the boards, of hardware placement so that a lost one would show."""
    exchange, done = keys.exchange(), threading.Event()
    job = kempool.Decapsulate(MLKEM, exchange.seed, exchange.ciphertext, placement="hardware")

    def send():
        while not done.is_set():
            results = front.client.batch([job] * 6)
            assert [result.shared_secret for result in results] == [exchange.secret] * 6

    with ThreadPoolExecutor() as threads:
        senders = [threads.submit(send) for _ in range(3)]
        try:
            yield
        finally:
            done.set()
    for sender in senders:
        sender.result()


def pin_while_busy(front, board, family):
    wait_until(lambda: front.view(board).queued > 2, "work on the board")
    front.client.pin_board(board.name, family)


def refuse_a_wrong_hwh(front, board):
    """Returns how many batches the board held when it began that load."""
    board.switch("wrong-hwh").touch()
    loads, failures = (len(board.logged(event)) for event in ("load_started", "load_failed"))
    pin_while_busy(front, board, "mceliece")
    wait_until(lambda: board.logged("load_failed")[failures:], "the failure", FIRST_START)
    row = wait_until(lambda: (it := front.view(board)).load_error and it, "the refusal")
    assert "mismatched.hwh is not the file that its manifest names" in row.load_error
    front.client.pin_board(board.name, None)
    front.reach(board, state="ready", family="mlkem")
    board.switch("wrong-hwh").unlink()
    return board.logged("load_started")[loads]["batches"]


def reload(front, board):
    """There and back. Returns how many batches the board had to finish first."""
    loads = len(board.logged("load_draining"))
    pin_while_busy(front, board, "mceliece")
    front.reach(board, family="mceliece")
    front.client.pin_board(board.name, "mlkem")
    front.reach(board, state="ready", family="mlkem")
    return board.logged("load_draining")[loads]["batches"]


def test_reloads_a_wrong_hwh_and_a_failed_allocation_fail_no_other_request(front):
    first, second, third = front.boards
    key = mceliece.key(MCELIECE)
    with flawless_load(front):
        # The second board compiles the simulator, so that the first need not while it is busy.
        front.client.pin_board(second.name, "mceliece")
        front.reach(second, state="ready", family="mceliece")

        faults = [row.faults for row in front.client.boards()]
        with never_idle(front):
            assert any(refuse_a_wrong_hwh(front, first) for _ in range(4)), "no job was in flight"
            assert any(reload(front, third) for _ in range(4)), "no job was in flight"
        assert [row.faults for row in front.client.boards()] == faults

        second.switch("no-memory").touch()
        with pytest.raises(kempool.BoardUnavailableError, match="failed during the job"):
            front.client.encapsulate(MCELIECE, key.public, placement="hardware")
        second.switch("no-memory").unlink()
        assert "can't allocate" in front.reach(second, state="ready").reason
        sent = front.client.encapsulate(MCELIECE, key.public, placement="hardware")
        assert mceliece.peer(MCELIECE).decaps(key.private, sent.ciphertext) == sent.shared_secret
        assert sent.execution.board == second.name
        assert front.client.encapsulate(MCELIECE, key.public).execution.fallback_reason == "no_gain"
        front.client.pin_board(second.name, "mlkem")
        front.reach(second, state="ready", family="mlkem")


def flip_until_quarantined(front, board):
    with alone(front, board):
        board.switch("flip").touch()
        row = front.reach(board, state="quarantined")
    board.switch("flip").unlink()
    assert "a wrong answer to ML-KEM" in row.reason


def test_with_all_answers_checked_a_core_that_flips_bits_harms_nobody(start_front):
    front = start_front(KEMPOOL_POOL_CHECKED_SHARE="100%", **STEADY)
    board = front.boards[0]
    with flawless_load(front):
        # A known-answer test may get there first.
        for _attempt in range(4):
            flip_until_quarantined(front, board)
            front.run("board", "resume", board.name)
            front.reach(board, state="ready", probation=True)
            if lost(front, "wrong_answer"):
                break
        assert lost(front, "wrong_answer") > 0
    assert front.metric("kempool_board_mismatches_total", board=board.name) > 0
    assert all(row.checked == row.jobs for row in front.client.boards())


def test_under_default_checks_such_a_board_is_quarantined_even_across_a_restart(front):
    board = front.boards[1]
    restore(front)
    with Load(front, TRAFFIC) as load:
        load.go_on(5)
        flip_until_quarantined(front, board)
    assert (load.report["errors"], load.report["wrong_secrets"]) == (0, 0)
    assert front.metric("kempool_board_mismatches_total", board=board.name) == 1
    board.kill()
    front.reach(board, state="down")
    board.restart()
    front.reach(board, state="quarantined")
    assert "a wrong answer to ML-KEM" in front.run("board", "list").stdout
