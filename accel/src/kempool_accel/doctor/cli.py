"""Checks a board, runs known answers on it, measures it, and writes a report with no secrets."""

import argparse
import json
import os
import sys
from pathlib import Path

from .. import outputs
from ..agent import choices
from .examine import Examination
from .system import Check

#: Where the installer's unit looks.
_INSTALLED = ["--bitstreams", "/opt/kempool"]


def _host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, got {text!r}")
    return host.strip("[]"), int(port)


def _own_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kempool-agent doctor", add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE", default="kempool-doctor.json",
        help="default: %(default)s")  # fmt: skip
    add("--json", action="store_true", help="print the report, in place of writing it")
    add("--all", action="store_true", help="with --virtual: compile and try every family")
    add("--sink", type=_host_and_port, metavar="HOST:PORT",
        help="measure the link by sending zeros to this listener for 2 s")  # fmt: skip
    return parser


def main(arguments: list[str]) -> None:
    own = _own_options()
    parser = argparse.ArgumentParser(
        own.prog,
        description=f"{__doc__} The default is {' '.join(_INSTALLED)}.",
        parents=[own],
        allow_abbrev=False,
    )
    choices.add_arguments(parser, required=False)
    hardware = own.parse_known_args(arguments)[1]
    args = parser.parse_args(arguments)
    if not (args.bitstream or args.bitstreams or args.virtual or args.simulators):
        hardware += _INSTALLED
        args = parser.parse_args([*arguments, *_INSTALLED])
    choices.check_arguments(parser, args)
    if not args.json:
        choices.check_output(parser, args, "report", outputs.DOCTOR_REPORT)

    # What the simulator or pynq may print must not mix with a report on standard output.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        report_file = output if args.json else args.report.open("w")
    except OSError as error:
        parser.error(f"--report: can't write {args.report}: {error.strerror}")
    lines = sys.stderr if args.json else output

    def tell(check: Check) -> None:
        print(f"{check.result:8}{check.name}{check.detail and ': '}{check.detail}", file=lines)

    if args.virtual:
        print("This board is simulated: no figure here comes from an FPGA.", file=lines)
    try:
        report = Examination(args, tell).run(hardware)
    except KeyboardInterrupt:
        sys.exit(130)
    print(json.dumps(report, indent=2), file=report_file, flush=True)
    verdict = "The board passed." if report["passed"] else "The board failed."
    print(verdict if args.json else f"{verdict} The report is {args.report}.", file=lines)
    sys.exit(0 if report["passed"] else 1)
