"""Builds a design's bitstream with Vivado, or else writes the project. Prints JSON."""

import argparse
import json
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from .. import abi, design
from ..errors import AccelError, DesignError, ToolError
from ..progress import to_stderr
from . import boards, run, sources
from .project import Project


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m kempool_accel.vivado", description=__doc__)
    add = parser.add_argument
    add("--board", required=True, choices=boards.BOARDS, type=str.lower)
    add("--clock", type=float, default=boards.DEFAULT_CLOCK_MHZ, metavar="MHZ")
    add("--out", type=Path, metavar="DIR", help="default: bitstreams/BOARD")
    add("--vivado", metavar="PROGRAM", help="default: vivado, from PATH")
    add("--image", help="run Vivado in this container image")
    add("--netlist", action="store_true", help="give Vivado plain Verilog, as Yosys elaborates it")
    add("--force", action="store_true", help="let an output replace any file")
    design.add_arguments(parser)
    return parser.parse_args()


def _project(args: argparse.Namespace) -> Project:
    board, clock = boards.BOARDS[args.board], boards.Clock.at_most(args.clock)
    args.preset = args.preset or board.default_preset
    chosen = design.only_from_arguments(args)
    if chosen.family not in abi.FAMILIES:
        raise DesignError(f"no agent would load {chosen.family}: it is not in the generated ABI")
    boards.check_size(board, chosen)
    circuit = sources.for_vivado(chosen, board, args.netlist, to_stderr)
    return Project(chosen, board, clock, circuit, args.out or Path("bitstreams", board.name))


def _build(args: argparse.Namespace) -> dict[str, Any]:
    program = args.vivado or "vivado"
    found = shutil.which(program)
    if args.vivado and not args.image and not found:
        raise DesignError(f"--vivado names {program}, which is not a program")
    project = _project(args)
    if not args.force:
        project.require_replaceable()
    result: dict[str, Any] = {
        "board": project.board.name,
        **{name: getattr(project.design, name) for name in ("family", "variant", "preset")},
        "parameters": project.design.parameters,
        "build_hash": project.design.digest,
        "clock_mhz": round(project.clock.mhz, 3),
        "project": str(project.folder),
        "command": ["vivado", *run.ARGUMENTS],
    }
    if not project.timing():
        project.write()
        if args.image:
            run.in_container(args.image, program, project.folder, to_stderr)
        elif found:
            run.on_host(found, project.folder, to_stderr)
        else:
            return result | {"built": False, "files": []}
    if not (timing := project.timing()):
        raise ToolError(f"{program} ended without a result; see {project.folder / 'vivado.log'}")
    return result | {"built": True, "files": list(map(str, project.publish()))} | timing._asdict()


def main() -> None:
    args = _parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(json.dumps(_build(args), indent=2))
    except (AccelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, DesignError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
