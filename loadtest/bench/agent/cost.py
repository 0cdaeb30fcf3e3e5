"""Measures the agent's own cost for a batch, with logic that takes no time. Exits with 1 if a
figure misses its limit. Run it with the agent's Python, and give it the path of `tls-echo`."""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kempool_accel._native import Probe
from kempool_accel.doctor.speeds import cpu_seconds, tls_options, trial_files

#: An ML-KEM-768 encap's, with its descriptor and its completion.
BYTES_IN, BYTES_OUT = 1248, 1136
JOBS = 256
MAX_INSTRUCTIONS, MAX_RATIO = 150_000, 1.6
COUNTED_BATCHES = 2000
ROUNDS, CALLS = 60, 50
#: The bytes that each echo reads ahead.
ECHOES = {"bare rustls echo": 0, "the same, reading 64 KB ahead as the agent does": 64 << 10}
_START_SECONDS = 3600

Files = tuple[Path, Path, Path]


@contextlib.contextmanager
def agent(files: Files | None, launcher: Sequence[str] = ()) -> Iterator[tuple[int, Probe]]:
    command = [*launcher, sys.executable, str(Path(__file__).with_name("stand_in_shell.py"))]
    command += ["--virtual", "--listen=127.0.0.1:0", "--name=stand-in", "--log-level=warning"]
    command += tls_options(files) if files else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.pid, Probe(process.stdout.readline().split()[-1], files, _START_SECONDS)
        finally:
            process.terminate()


@contextlib.contextmanager
def echo(program: str, files: Files, read_ahead: int) -> Iterator[Callable[[int], float]]:
    """A function that makes exchanges, and returns the server's CPU time so far."""
    command = [program, *map(str, (*files, JOBS * BYTES_IN, JOBS * BYTES_OUT, read_ahead))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def exchange(count: int) -> float:
            assert it.stdout is not None
            print(count, file=it.stdin, flush=True)
            return float(it.stdout.readline())

        yield exchange


def count_instructions(counts: Path) -> float:
    """Those of all the agent's threads, for a batch of one job without TLS."""
    valgrind = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
    with agent(None, [*valgrind, f"--callgrind-out-file={counts}"]) as (pid, probe):
        for counting in "on", "off":
            probe.send(COUNTED_BATCHES, BYTES_IN, BYTES_OUT)
            control = ["callgrind_control", f"--instr={counting}", str(pid)]
            subprocess.run(control, check=True, capture_output=True)
    [total] = re.findall(r"^totals: (\d+)", counts.read_text(), re.M)
    return int(total) / COUNTED_BATCHES


def compare(program: str, files: Files) -> list[list[float]]:
    """For each round, the CPU seconds of a batch: the agent's, and then each echo's."""
    with contextlib.ExitStack() as stack:
        pid, probe = stack.enter_context(agent(files))

        def send(count: int) -> float:
            probe.send(count, JOBS * BYTES_IN, JOBS * BYTES_OUT, JOBS)
            return cpu_seconds(pid)

        def cost(run: Callable[[int], float]) -> float:
            before = run(1)
            return (run(CALLS) - before) / CALLS

        echoes = [stack.enter_context(echo(program, files, size)) for size in ECHOES.values()]
        return [[cost(run) for run in [send, *echoes]] for _ in range(ROUNDS)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rounds = compare(sys.argv[1], trial_files(Path(folder)))
        instructions = count_instructions(Path(folder, "counts"))
    print("\nThe agent's own cost (host), with logic that takes no time\n")
    print(f"A batch of one job, without TLS: {instructions:,.0f} instructions", end=" ")
    print(f"(limit: {MAX_INSTRUCTIONS:,})\n")
    print(f"Limit: {MAX_RATIO} times the bare echo\n")
    print(f"| {JOBS} encaps under mutual TLS | CPU | The agent's, over this |")
    print("|---" * 3 + "|")
    ratios = []
    for index, name in enumerate(["the agent", *ECHOES]):
        micros = 1e6 * statistics.median(costs[index] for costs in rounds)
        ratios.append(statistics.median(costs[0] / costs[index] for costs in rounds))
        print(f"| {name} | {micros:,.0f} µs | {ratios[-1]:.2f} |")
    if instructions > MAX_INSTRUCTIONS or ratios[1] > MAX_RATIO:
        sys.exit("a figure misses its limit")


if __name__ == "__main__":
    main()
