"""Twenty minutes of work, faults and reloads, after which nothing has grown."""

import os
import statistics
import time

import psutil
import pytest

import kempool
from pool_rig import MCELIECE, MLKEM, Load
from testkit import mceliece
from testkit.serving import wait_until

AGENT_OPTIONS = ["--cached-keys=2"]
SECONDS = 60 * float(os.environ.get("KEMPOOL_TEST_SOAK_MINUTES", "20"))
ROUND_SECONDS = 30
#: An allocator's slack.
MEMORY_SLACK = 4 << 20
#: The store opens its six connections as it needs them. Each has the database and its log open,
#: and all share one index of the log.
STORE_FILES = 6 * 2 + 1


def upset(front, number):
    """One of five troubles, from which the boards come back by themselves."""
    board = front.boards[number % 2]
    kind = ["short", "hang", "stale", "cut", "reload"][number % 5]
    if kind == "reload":
        for family in "mlkem", "mceliece":
            front.client.pin_board(front.boards[2].name, family)
            front.reach(front.boards[2], state="ready", family=family)
    elif kind == "cut":
        board.cable.cut()
        front.reach(board, state="down")
        board.cable.mend()
    else:
        faults = front.view(board).faults
        board.switch(kind).touch()
        wait_until(lambda: front.view(board).faults > faults, "the fault")
    front.all_ready()


def measure(front):
    processes = {"server": psutil.Process(front.process.pid)}
    processes |= {board.name: board.process for board in front.boards}
    sizes = {}
    for name, process in processes.items():
        sizes[name, "memory"] = process.memory_info().rss
        store_files = sum("keys.db" in file.path for file in process.open_files())
        assert store_files <= STORE_FILES
        sizes[name, "descriptors"] = process.num_fds() - store_files
    for board in front.boards:
        sizes[board.name, "buffers"] = front.metric("kempool_board_buffer_bytes", board=board.name)
    return sizes


@pytest.mark.full
@pytest.mark.skipif(os.geteuid() != 0, reason="only root may list a server's descriptors")
def test_nothing_grows(start_front):
    front = start_front()
    for board, family in zip(front.boards, ["mlkem", "mlkem", "mceliece"], strict=True):
        front.client.pin_board(board.name, family)
        front.reach(board, state="ready", family=family)
    mix = f"--alg {MLKEM}=60,{MCELIECE}=1 --op encap,decap --rate 12 --arrivals poisson"
    key_bytes = len(mceliece.key(MCELIECE).public)
    samples, start = [], time.monotonic()
    with Load(front, mix) as load:
        while time.monotonic() < start + SECONDS:
            upset(front, len(samples))
            # Connections come and go too.
            with kempool.Client(front.address) as visitor:
                visitor.keygen(MLKEM, placement="software")
                # And so do keys in a board's cache, which default placement does not use.
                for _ in range(3):
                    visitor.encapsulate(MCELIECE, os.urandom(key_bytes), placement="hardware")
            time.sleep(max(0, start + ROUND_SECONDS * (len(samples) + 1) - time.monotonic()))
            samples.append(measure(front))
    load.assert_flawless()

    # The first quarter warms up.
    size = len(samples) // 4
    quarters = [samples[size : 2 * size], samples[-size:]]
    early, late = (
        {key: statistics.median(sample[key] for sample in quarter) for key in samples[0]}
        for quarter in quarters
    )
    print(f"{len(samples)} troubles; {load.report['succeeded']} answers")
    print(f"fallbacks: {load.report['fallbacks']}")
    for key in early:
        print(*key, early[key], late[key])
    slack = {"memory": MEMORY_SLACK}
    assert [key for key in early if late[key] > early[key] + slack.get(key[1], 0)] == []
