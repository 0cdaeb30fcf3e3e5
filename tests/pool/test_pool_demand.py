"""Three virtual boards follow the demand of one server, and of two."""

import json

from pool_rig import MCELIECE, MLKEM, Load
from testkit.serving import FIRST_START, wait_until

HOLD_S, RATE = 1, 6
AGENT_OPTIONS = [f"--hold={HOLD_S}"]


def decaps(front, algorithm):
    # Default placement leaves to software what software would have to recompute.
    placement = "--placement hardware" if algorithm == MCELIECE else ""
    return Load(front, f"--alg {algorithm} --op decap --rate {RATE} {placement}")


def families(front):
    """The boards' families in order, if all are ready and none is about to change."""
    rows = front.client.boards()
    settled = all(row.state == "ready" and not row.loading for row in rows)
    return sorted(row.family for row in rows) if settled else []


def loads(front):
    return sum(row.loads for row in front.client.boards())


def assert_right(load):
    assert (load.report["errors"], load.report["wrong_secrets"]) == (0, 0)


def test_boards_follow_a_shifting_mix(start_front):
    front = start_front()
    mix = {MLKEM: "mlkem", MCELIECE: "mceliece", "newhope-usenix": "newhope"}
    for algorithm, family in mix.items():
        with decaps(front, algorithm) as load:
            wait_until(lambda f=family: families(front) == [f] * 3, family, FIRST_START)
            before = load.counts()
            load.go_on(RATE)
            on_boards, in_software = load.counts()
            assert (on_boards > before[0], in_software) == (True, before[1])
        assert_right(load)
    assert loads(front) == 6


def test_two_servers_share_the_boards_without_thrashing_and_a_drain_holds_for_both(start_front):
    first, second = start_front(), start_front()
    with decaps(first, MLKEM) as one, decaps(second, MCELIECE) as other:

        def shared():
            return set(families(first)) == {"mlkem", "mceliece"} == set(families(second))

        wait_until(shared, "a board for each", FIRST_START)
        # Demand takes a window of five seconds to show in full.
        other.go_on(RATE * 6)
        wait_until(shared, "a board for each")
        before = loads(first)
        other.go_on(RATE * HOLD_S * 8)
        assert loads(first) == before

        board = next(it for it in first.boards if second.view(it).family == "mceliece")
        drained = json.loads(first.run("board", "drain", board.name, "--json").stdout)
        assert (drained["state"], drained["name"]) == ("drained", board.name)
        jobs = second.reach(board, state="drained", queued=0).jobs
        other.go_on(RATE)
        assert second.view(board).jobs == jobs
        assert "an operator drained it" in second.run("board", "list").stdout
        second.run("board", "resume", board.address)
        first.reach(board, state="ready")
    for load in one, other:
        assert_right(load)


def test_a_pin_and_what_the_command_line_refuses(start_front):
    front = start_front()
    board = front.boards[0]
    assert "pinned to mlkem" in front.run("board", "pin", board.name, "MLKEM").stdout
    front.reach(board, state="ready", family="mlkem", pin="mlkem")
    assert "pinned" not in front.run("board", "unpin", board.name).stdout
    for arguments, message in [
        (["drain", "b9"], 'there is no board "b9"'),
        (["pin", board.name, "kyber"], "no bitstream of that family; it has: "),
    ]:
        assert message in front.run("board", *arguments, status=2).stderr
