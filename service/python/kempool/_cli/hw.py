"""hw bench and hw synth, and the group that holds them."""

import dataclasses
from pathlib import Path
from typing import Any

import click
from click.decorators import FC

from kempool import _native
from kempool._board.bench import has_own_jobs
from kempool._cli import files, hw_runs, output
from kempool._cli.failure import BadInput
from kempool._cli.hw_build import build
from kempool._cli.hw_runs import Bitstream
from kempool._cli.hw_table import table_command
from kempool._cli.remote import json_option

_RESOURCES = {
    "lut": "LUT",
    "ff": "Flip-flops",
    "bram36": "36 Kb RAM",
    "uram": "URAM",
    "dsp": "DSP",
    "logic_delay_ns": "Logic delay (ns)",
}


def _design_options(command: FC) -> FC:
    options = [
        click.option(
            "--op",
            type=click.Choice(["keygen", "encap", "decap"], case_sensitive=False),
            help="The operation.  [default: all]",
        ),
        click.option(
            "--preset",
            default="balanced",
            metavar="PRESET",
            show_default=True,
            help="area is the smallest, balanced fits the PYNQ-Z2, and time fits the KV260.",
        ),
        hw_runs.decoder_option,
        hw_runs.parameters_option,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _cases(alg: str | None, op: str | None) -> dict[Bitstream, list[tuple[str, str]]]:
    """The chosen (algorithm, operation) pairs that hardware runs, by bitstream."""
    cases: dict[Bitstream, list[tuple[str, str]]] = {}
    for algorithm in _native.algorithms() if alg is None else [_native.find_algorithm(alg)]:
        for operation in algorithm.hardware_operations:
            bitstream = algorithm.bitstreams[operation]
            # An algorithm that borrows another's variant would only repeat its figures.
            if op in (None, operation) and (alg or has_own_jobs(algorithm, operation)):
                cases.setdefault(bitstream, []).append((algorithm.name, operation))
    if not cases:
        raise BadInput(f"no bitstream runs {op or 'any operation'} for {alg}")
    return cases


@click.group()
def hw() -> None:
    """Measure the hardware design, and build bitstreams. Needs no server and no board."""


hw.add_command(build)
hw.add_command(table_command)


@hw.command()
@click.option("--alg", metavar="ALG", help="The algorithm.  [default: all]")
@_design_options
@click.option(
    "--trace",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="WAVEFORM",
    help="Record every signal in this VCD file. Narrow the run with --alg and --op.",
)
@files.force_option
@click.option(
    "--seed",
    type=click.IntRange(0, (1 << 64) - 1),
    default=0,
    metavar="N",
    help="Picks the keys and ciphertexts; equal seeds give equal figures.",
)
def bench(
    alg: str | None,
    op: str | None,
    preset: str,
    decoder: str | None,
    parameters: tuple[str, ...],
    as_json: bool,
    trace: Path | None,
    force: bool,
    seed: int,
) -> None:
    """Count cycles on a virtual board, and check every answer against software.

    "Cycles" is one job alone, with an expanded key, from its first input word to its last output
    word. "Sustained" is the device's time for a batch of 64 distinct jobs, divided by 64; for
    Classic McEliece they share one key. Its key generation is timed for one successful attempt,
    and not in a batch.

    \b
    Example:
      kempool hw bench --alg ML-KEM-768 --op decap --param Cores=1
      kempool hw bench --alg mceliece6960119 --decoder patterson
      kempool hw bench --alg mceliece348864 --op keygen
    """
    bitstreams = _cases(alg, op)
    if alg is not None and (decoder or parameters or trace):
        # These speak of one bitstream, which is chosen as `hw synth` does.
        bitstreams = dict([bitstreams.popitem()])
    if trace is not None and len(bitstreams) > 1:
        raise BadInput("--trace records one bitstream; choose it with --alg and --op")
    rows: list[dict[str, Any]] = []
    tracing = [] if trace is None else [f"--trace={trace}"] + ["--force"] * force
    with output.progress("starting the virtual board") as update:
        for bitstream, cases in bitstreams.items():
            flags = hw_runs.design_flags(bitstream, preset, decoder, parameters) + tracing
            rows += [
                {"algorithm": name, "operation": operation, "preset": preset}
                | {"decoder": decoder, "overrides": parameters}
                | {k: v for k, v in dataclasses.asdict(measured).items() if v is not None}
                for name, operation, measured in hw_runs.timings(cases, flags, seed, update)
            ]
    if as_json:
        output.print_json(rows)
        return
    output.print_table(
        ["Algorithm", "Operation", "Cycles", "Sustained", "Stages"],
        (
            [
                row["algorithm"],
                row["operation"],
                row["cycles"],
                row.get("sustained_cycles", "-"),
                ", ".join(f"{name} {cycles}" for name, cycles in row["stages"].items()),
            ]
            for row in rows
        ),
    )
    choices = ", ".join(filter(None, [preset, decoder, *parameters]))
    click.echo(f"\nSimulated cycles; preset {choices}.")


@hw.command()
@click.option(
    "--alg", default="ML-KEM-768", metavar="ALG", show_default=True, help="The algorithm."
)
@_design_options
def synth(
    alg: str,
    op: str | None,
    preset: str,
    decoder: str | None,
    parameters: tuple[str, ...],
    as_json: bool,
) -> None:
    """Estimate area and logic delay with Yosys, for the bitstream that serves an algorithm.

    The figures include the shell. A first run takes minutes; results are cached by source hash.

    \b
    Example:
      kempool hw synth --preset area
      kempool hw synth --alg mceliece6960119 --op keygen
      kempool hw synth --alg mceliece348864 --param M=11 --param T=50 --param N=2048
    """
    # Where key generation has a family of its own, the one that decapsulates is meant.
    *_, bitstream = _cases(alg, op)
    flags = hw_runs.design_flags(bitstream, preset, decoder, parameters)
    with output.progress("synthesising") as update:
        result = hw_runs.json_from("the synthesis", "synth", ["--json", *flags], update)
    if as_json:
        output.print_json(result)
        return
    output.print_table(
        ["Resource", "Used", "Limit", "Of limit"],
        (
            [label, result[key], limit, f"{result[key] / limit:8.0%}"]
            for key, label in _RESOURCES.items()
            if (limit := result["limits"][key])
        ),
    )
    settings = ", ".join(f"{name}={value}" for name, value in result["parameters"].items())
    if result["fan_out"]:
        click.echo()
        nets = ([net["name"], net["loads"], net["pin"]] for net in result["fan_out"])
        output.print_table(["Busiest nets", "Loads", "Mostly pin"], nets)
    click.echo(
        f"\nYosys estimate for {bitstream[1] or bitstream[0]}, preset {preset} ({settings}).\n"
        f"It {'fits' if result['fits'] else 'does not fit'} the {result['device']}, and "
        f"{'meets' if result['meets_timing'] else 'misses'} the logic-delay limit.\n"
        f"Reports: {result['reports']}"
    )
