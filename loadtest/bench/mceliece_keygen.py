"""Projects the milliseconds in which a board delivers a Classic McEliece key, beside software's.

A server with a virtual board gives the cycles, and its own CPU time for each placement. The clock
and the link are assumptions. Delivered is the server's time plus `kempool plan`'s for one job on a
PYNQ-Z2, which counts the board's processor. The arguments, if any, name the sets.
"""

import random
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from _serving import cpu_seconds, serve

import kempool
from kempool._plan import work
from kempool._plan.batch import Batches
from kempool._plan.board import PROFILES

CYCLES_PER_MS = 100_000
#: What TCP carries over gigabit Ethernet.
LINK_BYTES_PER_MS = 117_000
#: A random binary matrix is invertible with a chance of 0.2888.
FAILURES_PER_KEY = 1 / 0.2888 - 1
BOARD_KEYS = 3
SOFTWARE_KEYS = 48
MOST_SHARE = 0.5
TIMEOUT = 3600

#: For each set: the size of its field's ordering, and a seed that fails once, on a singular matrix.
SETS = {
    "mceliece348864": (2 << 12, 1),
    "mceliece460896": (2 << 13, 0),
    "mceliece6688128": (2 << 13, 25),
    "mceliece6960119": (2 << 13, 5),
    "mceliece8192128": (2 << 13, 1),
}


def request_threads(server: int) -> dict[str, float]:
    """Each one's CPU milliseconds. Python's threads only idle meanwhile, and are left out."""
    times = {}
    for thread in Path(f"/proc/{server}/task").iterdir():
        with suppress(OSError):  # It has just ended.
            if (thread / "comm").read_text() == "kempool-worker\n":
                times[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e6
    if not times:
        sys.exit("the server's threads were not found")
    return times


def on_board(
    client: kempool.Client, server: int, name: str, seed: bytes
) -> tuple[kempool.KeyPair, float]:
    """A key pair, and the server's CPU milliseconds for it."""
    before = request_threads(server)
    pair = client.keygen(name, seed=seed, placement="hardware")
    after = request_threads(server)
    if pair.private_key != client.keygen(name, seed=seed, placement="software").private_key:
        sys.exit(f"the board's {name} key differs from software's")
    return pair, sum(time - before.get(thread, 0) for thread, time in after.items())


def in_software(client: kempool.Client, server: int, name: str) -> float:
    """The server's mean CPU milliseconds for a key."""
    seeds, before = random.Random(name), cpu_seconds(server)
    for _ in range(SOFTWARE_KEYS):
        client.keygen(name, seed=seeds.randbytes(32), placement="software")
    return 1e3 * (cpu_seconds(server) - before) / SOFTWARE_KEYS


def trip_ms(name: str, cycles: float) -> float:
    """From the server to a PYNQ-Z2 and back, for a key that takes so many cycles."""
    board = PROFILES["pynq-z2"]
    job = work.cost(work.Work(name, "keygen", "fresh"), "unary", board.preset, 0).board
    if job is None:
        sys.exit(f"no cycles are on record for {name}")
    job = replace(job, cycles=cycles, lone_cycles=cycles)
    return 1e3 * Batches(board, [(1, job)]).latency(None).job_s


def measure(client: kempool.Client, server: int, name: str) -> bool:
    """Prints a row. Returns whether the server's share is within its limit."""
    ordering_bytes, number = SETS[name]
    # This one also waits for the bitstream and its self-test, so its CPU time says nothing.
    restarted, _ = on_board(client, server, name, number.to_bytes(32, "little"))
    # A private key starts with the seed of the attempt that succeeded.
    runs = [on_board(client, server, name, restarted.private_key[:32]) for _ in range(BOARD_KEYS)]
    pair, left = sorted(runs, key=lambda run: run[1])[BOARD_KEYS // 2]

    success, both = pair.execution.cycles, restarted.execution.cycles
    if success is None or both is None:
        sys.exit("the server reported no cycles")
    failure = both - success
    cycles = success + FAILURES_PER_KEY * failure
    core, delivered = cycles / CYCLES_PER_MS, trip_ms(name, cycles) + left
    link = (len(pair.public_key) + ordering_bytes) / LINK_BYTES_PER_MS
    software = in_software(client, server, name)
    [library] = (row.library for row in client.algorithms() if row.name == name)
    times = " | ".join(f"{ms:.1f}" for ms in (core, link, left, delivered, software))
    share = f"{left / software:.1%} of {library}"
    print(f"| {name} | {success:,} | {failure:,} | {times} | {share} |", flush=True)
    return left < MOST_SHARE * software


def main() -> None:
    if unknown := set(sys.argv[1:]) - SETS.keys():
        sys.exit(f"unknown set {min(unknown)}; there are: {', '.join(SETS)}")
    print(
        "| Set | A success, cycles | A failure | Core, ms | Link | Server | Delivered | Software "
        "| Server's share |\n|---|---|---|---|---|---|---|---|---|"
    )
    with serve("--dev") as server, kempool.Client(server.address, timeout=TIMEOUT) as client:
        within = [measure(client, server.process.pid, name) for name in sys.argv[1:] or SETS]
    sys.exit(not all(within))


if __name__ == "__main__":
    main()
