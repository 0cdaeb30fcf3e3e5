"""What the hw commands share: options, and running the accel package's programs."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
from click.decorators import FC

from kempool import _native
from kempool._board import bench, launch, virtual
from kempool._cli import flow, output
from kempool._cli.failure import BadInput
from kempool._cli.remote import json_option

# Covers a first start, which installs the tools and compiles the simulator.
_BOARD_TIMEOUT = 3600.0

Bitstream = tuple[str, str | None]
"""A family, and a variant if the family has a build for each."""

decoder_option = click.option(
    "--decoder",
    type=click.Choice(["ibm", "patterson"], case_sensitive=False),
    help="Classic McEliece's decoder.  [default: ibm]",
)
parameters_option = click.option(
    "--param",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    help="Override one of the preset's parameters, such as Cores=2. May be repeated.",
)


def design_options(preset: str) -> Callable[[FC], FC]:
    """What chooses a build, besides the algorithm. `preset` is the default."""
    options = [
        click.option(
            "--op",
            type=click.Choice(["keygen", "encap", "decap"], case_sensitive=False),
            help="The operation.  [default: all]",
        ),
        click.option(
            "--preset",
            default=preset,
            metavar="PRESET",
            show_default=True,
            help="area is the smallest, balanced is for the PYNQ-Z2, and time for the KV260.",
        ),
        decoder_option,
        parameters_option,
        json_option,
    ]

    def add(command: FC) -> FC:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def cases(alg: str | None, op: str | None) -> dict[Bitstream, list[tuple[str, str]]]:
    """The chosen (algorithm, operation) pairs that hardware runs, by bitstream."""
    found: dict[Bitstream, list[tuple[str, str]]] = {}
    for algorithm in _native.algorithms() if alg is None else [_native.find_algorithm(alg)]:
        for operation in algorithm.hardware_operations:
            bitstream = algorithm.bitstreams[operation]
            # An algorithm that borrows another's variant would only repeat its figures.
            if op in (None, operation) and (alg or bench.has_own_jobs(algorithm, operation)):
                found.setdefault(bitstream, []).append((algorithm.name, operation))
    if not found:
        raise BadInput(f"no bitstream runs {op or 'any operation'} for {alg}")
    return found


def design_flags(
    bitstream: Bitstream, preset: str | None, decoder: str | None, parameters: Sequence[str]
) -> list[str]:
    family, variant = bitstream
    choices = {"family": family, "variant": variant, "preset": preset, "decoder": decoder}
    flags = [f"--{name}={value}" for name, value in choices.items() if value is not None]
    return flags + [f"--param={parameter}" for parameter in parameters]


def json_from(what: str, module: str, flags: Sequence[str], update: output.Update) -> Any:
    """Runs a module of kempool_accel to its end, and returns what it printed."""
    command = launch.command("python", "-I", "-m", f"kempool_accel.{module}", *flags)
    with tempfile.TemporaryFile() as stdout:
        with flow.running(what, command, update, stdout) as program:
            program.finish()
        stdout.seek(0)
        return json.load(stdout)


def timings(
    pairs: list[tuple[str, str]], flags: list[str], seed: int, update: output.Update
) -> Iterator[tuple[str, str, bench.Timing]]:
    """Times each (algorithm, operation) on one new virtual board."""
    with virtual.socket_folder() as folder:
        address = f"unix:{folder / 'bench'}"
        command = virtual.command("bench", address, *flags)
        with flow.running("the virtual board", command, update) as board:

            def tell(doing: str) -> None:
                update(doing, None)

            def run(jobs: Sequence[_native.Job]) -> _native.BoardRun:
                return board.call(lambda: _native.run_on_board(address, jobs, _BOARD_TIMEOUT, tell))

            for index, (algorithm, operation) in enumerate(pairs):
                update(f"simulating {algorithm} {operation}", index / len(pairs))
                yield algorithm, operation, bench.measure(run, algorithm, operation, seed)
