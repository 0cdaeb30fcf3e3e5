"""Places and routes a design on a Lattice ECP5. Results are cached by source hash and seed."""

import argparse

from ..errors import DesignError
from ..progress import to_stderr, within
from ..synth import subject
from .report import route

_MOST_SEEDS = 10


def _measure(args: argparse.Namespace) -> subject.Result:
    if not 1 <= args.seeds <= _MOST_SEEDS:
        raise DesignError(f"--seeds must be from 1 to {_MOST_SEEDS}, not {args.seeds}")
    circuit, _, choice = subject.chosen(args)
    runs = [
        route(circuit, done + 1, within(to_stderr, done / args.seeds, (done + 1) / args.seeds))
        for done in range(args.seeds)
    ]
    clocks = [run.fmax_mhz_without_multipliers for run in runs]
    best = runs[clocks.index(max(clocks))]
    return choice | {"top": circuit.top} | best.as_json() | {"mhz_by_seed": clocks}


def _describe(result: subject.Result) -> str:
    path = "  {delay_ns:6.2f} ns, {routing:4.0%} on wires: {from} -> {to} ({pin})"
    return "\n".join(
        [
            "{top} on {device}, seed {seed} ({source})".format_map(result),
            "  {fmax_mhz} MHz; {fmax_mhz_without_multipliers} without multipliers".format_map(
                result
            ),
            *map(path.format_map, result["paths"]),
            f"  reports: {result['reports']}",
        ]
    )


if __name__ == "__main__":
    _parser = subject.parser("kempool_accel.route", __doc__)
    _parser.add_argument("--seeds", type=int, default=1, metavar="N", help="keep the best of N")
    subject.main(_parser.parse_args(), _measure, _describe)
