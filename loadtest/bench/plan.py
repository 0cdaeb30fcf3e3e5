"""Sets `kempool plan` beside runs on stand-in boards, and prints each algorithm's costs. Exits
with 1 if a prediction misses its limit. Name parts as arguments to run only those."""

import json
import sys
from typing import Any

from _stand_in import stand_ins
from click.testing import CliRunner

from kempool import _native
from kempool._cli.plan import plan as command
from kempool._plan.words import PARTS, time
from kempool._web.text import rate

#: Each with the bottleneck that it is meant to have. The boards are slow, to leave this host room.
CASES = [
    ("core", "--alg ML-KEM-768 --op encap --rate 4k --clock 2MHz"),
    ("link", "--alg ML-KEM-768 --op encap --rate 4k --link 40Mbit/s"),
    ("link", "--alg ML-KEM-1024 --op keygen --rate 4k --link 50Mbit/s"),
    ("link", "--alg ML-KEM-768 --op encap --rate 4k --clock 10MHz --link 50Mbit/s"),
    ("dma", "--alg ML-KEM-512 --op decap --rate 4k --dma 3MB/s"),
    ("round_trip", "--alg ML-KEM-768 --op encap --rate 4k --latency 200ms"),
]
SECONDS = 6
MAX_ERROR = 0.15

CALLS = {"unary": "--concurrency 128", "batch": "--batch-size 256", "stream": "--concurrency 1024"}


def plan(flags: str) -> Any:
    """In this process, since starting one would take longer than most plans."""
    result = CliRunner().invoke(command, ["--json", *flags.split()], catch_exceptions=False)
    return json.loads(result.stdout) if result.exit_code == 0 else sys.exit(result.output)


def _speed(projection: Any) -> dict[str, float]:
    """What the plan takes a board to be. Bytes and batches are left to the real server."""
    board, [operation] = projection["board"], projection["operations"]
    return {
        "cycles": round(operation["board"]["cycles"] / 2),  # For each of a job's two runs.
        "clock": board["clock_hz"],
        "dma": board["dma_bytes_per_s"],
        "link": board["link_bytes_per_s"],
        "latency": board["latency_s"],
    }


def predictions() -> bool:
    print(f"\n`kempool plan` beside saturated stand-in boards (host); limit: {MAX_ERROR:.0%}\n")
    print("| Options | Bottleneck | Boards | Predicted | Achieved | Error |\n" + "|---" * 6 + "|")
    within = True
    for meant, flags in CASES:
        projection = plan(flags)
        [group], [operation] = projection["bitstreams"], projection["operations"]
        boards, predicted = group["boards"], group["boards"] * group["board_rate"]
        load = f"--alg {operation['algorithm']} --op {operation['operation']} --verify off"
        load += f" --batch-size 256 --concurrency {16 * boards} --duration {SECONDS}s"
        with stand_ins(boards, _speed(projection)) as rig:
            achieved = rig.load(f"{load} --placement hardware")["achieved_rate"]
        error = predicted / achieved - 1
        cells = [PARTS[group["bottleneck"]], boards, rate(predicted), rate(achieved)]
        print(f"| `{flags}` | {' | '.join(map(str, cells))} | {error:+.1%} |", flush=True)
        within &= abs(error) <= MAX_ERROR and group["bottleneck"] == meant
    return within


def cpu() -> bool:
    print("\nServer CPU per ML-KEM-768 encap, over mutual TLS (host): planned, and measured\n")
    print("| Calls | In software | Measured | With a board | Measured |\n|---|---|---|---|---|")
    with stand_ins(2, {}, tls=True, computed=True) as rig:
        for mode, flags in CALLS.items():
            [cost] = plan(f"--rate 1 --mode {mode}")["operations"]
            load = f"--mode {mode} {flags} --verify off --duration 1s --placement"
            cells = []
            for place, planned in ("software", cost["software_s"]), ("hardware", _server_s(cost)):
                cells += [time(planned), time(rig.load(f"{load} {place}")["server_us"] / 1e6)]
            print(f"| {mode} | {' | '.join(cells)} |", flush=True)
    return True


def _server_s(cost: Any) -> float:
    return float(cost["board"]["server_s"])


def costs() -> bool:
    print("\nOne operation in a `Batch`: server CPU (host), and a PYNQ-Z2's rate (projected)\n")
    print(
        "| Algorithm | Operation | In software | With a board | One board | Limit | Cores freed |"
    )
    print("|---" * 7 + "|")
    for algorithm in _native.algorithms():
        for operation in ("keygen", "encap", "decap"):
            if algorithm.name.endswith("f") and operation != "keygen":
                continue  # The same as without the f.
            projection = plan(f"--alg {algorithm.name} --op {operation} --rate 1 --mode batch")
            [cost], cells = projection["operations"], [""] * 4
            for group in projection["bitstreams"]:
                freed = group["board_rate"] * (cost["software_s"] - _server_s(cost))
                cells = [time(_server_s(cost)), rate(group["board_rate"])]
                cells += [PARTS[group["bottleneck"]], f"{max(freed, 0):.1f}"]
            if cost["unmeasured"]:
                cells[1] = "no cycles on record"
            cells = [algorithm.name, operation, time(cost["software_s"]), *cells]
            print(f"| {' | '.join(cells)} |", flush=True)
    return True


def main() -> None:
    everything = (predictions, cpu, costs)
    within = [part() for part in everything if part.__name__ in sys.argv or not sys.argv[1:]]
    if not (within and all(within)):
        sys.exit("a figure misses its limit")


if __name__ == "__main__":
    main()
