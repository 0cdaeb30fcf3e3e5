"""Runs Yosys on a circuit, once for each set of sources, and reads its reports."""

import functools
import gzip
import json
import re
from pathlib import Path
from typing import NamedTuple

from .. import cache, toolchain
from ..design import Circuit
from ..errors import ToolError
from ..progress import Progress

#: The one architecture whose cells have delays in Yosys.
TIMED_ARCHITECTURE = "xc7"

_MAP = """\
read_slang -j 1 --top {top} --ignore-assertions {arguments}
synth_xilinx -family {architecture} -top {top} -flatten -abc9 -noiopad -noclkbuf {options}
delete t:$scopeinfo
tee -q -o cells.json stat -json
"""

# Straight after synthesis `sta` loses the flip-flops' and carry chains' arcs, so it gets a netlist
# that is read afresh. `rename` gives each flip-flop the name of its register. `sta` takes time
# in the square of a wire's width, so each bit becomes a wire: `name(bit)`.
_TIME = """\
rename -wire t:FD*
write_verilog -noattr -norename netlist.v
design -reset
read_verilog -specify -lib +/xilinx/cells_sim.v
read_verilog netlist.v
hierarchy -top {top}
splitnets -format ()
tee -q -o timing.txt sta
"""

# xc7 has no UltraRAM. Block RAM stands in for it.
_WITHOUT_ULTRA = "setattr -unset ram_style a:ram_style=ultra\n"

#: A pass's heading in the log, roughly how much of the run is over by then, and what it does.
_MILESTONES = [
    ("SLANG frontend", 0.02, "reading the sources"),
    ("FLATTEN pass", 0.05, "optimising"),
    ("XILINX_DSP pass", 0.15, "mapping multipliers"),
    ("MEMORY_LIBMAP pass", 0.2, "mapping memories"),
    ("XILINX_SRL pass", 0.3, "mapping arithmetic and flip-flops"),
    ("ABC9 pass", 0.45, "mapping LUTs"),
    ("XILINX_DFFOPT pass", 0.85, "counting cells"),
    ("Verilog backend", 0.9, "finding the longest path"),
]


class CriticalPath(NamedTuple):
    delay_ns: float
    start: str
    end: str


def run(circuit: Circuit, architecture: str, progress: Progress) -> Path:
    """The folder with the reports: cells.json, yosys.log; if timed, timing.txt, netlist.v.gz."""
    yosys = toolchain.tool("yosys", progress)
    script, options = _script(circuit, architecture)

    def build(space: cache.Workspace) -> None:
        ahead = list(_MILESTONES)

        def follow(line: str) -> None:
            if ahead and f"Executing {ahead[0][0]}" in line:
                _, done, doing = ahead.pop(0)
                progress(done, f"{circuit.top} for {architecture}: {doing}")

        arguments = " ".join(circuit.export(space.path))
        (space.path / "synth.ys").write_text(
            script.format(
                top=circuit.top, arguments=arguments, architecture=architecture, options=options
            )
        )
        command: list[str | Path] = [yosys, "-d", "-l", "yosys.log", "synth.ys"]
        space.run(f"synthesising {circuit.top}", command, env=allocator(progress), on_line=follow)
        if architecture == TIMED_ARCHITECTURE:
            netlist = space.path / "netlist.v"
            netlist.with_suffix(".v.gz").write_bytes(gzip.compress(netlist.read_bytes(), 1))
            netlist.unlink()

    return cache.entry("synth", _entry_name(circuit, architecture, yosys), build, progress)


def allocator(progress: Progress) -> dict[str, str]:
    """With jemalloc on huge pages, Yosys takes about 30% less time to the same result."""
    # LD_PRELOAD can't hold a path with a space in it.
    return {
        "LD_LIBRARY_PATH": str(toolchain.prefix("jemalloc", progress) / "lib"),
        "LD_PRELOAD": "libjemalloc.so.2",
        "MALLOC_CONF": "thp:always",
    }


def is_cached(circuit: Circuit, architecture: str, progress: Progress) -> bool:
    """Whether `run` would return at once."""
    name = _entry_name(circuit, architecture, toolchain.tool("yosys", progress))
    return cache.holds("synth", name)


def _script(circuit: Circuit, architecture: str) -> tuple[str, str]:
    script = _MAP + (_TIME if architecture == TIMED_ARCHITECTURE else "")
    options = "-uram" if architecture == "xcup" else ""
    if not options and any(b'"ultra"' in source.text for source in circuit.sources):
        script = script.replace("synth_xilinx", _WITHOUT_ULTRA + "synth_xilinx")
    return script, options


def _entry_name(circuit: Circuit, architecture: str, yosys: Path) -> str:
    key = circuit.digest(version(yosys), *_script(circuit, architecture))
    return f"{circuit.top}-{architecture}-{key}"


@functools.cache
def version(yosys: Path) -> str:
    return toolchain.ask([yosys, "-V"])


def cells(reports: Path) -> dict[str, int]:
    return dict(json.loads((reports / "cells.json").read_text())["design"]["num_cells_by_type"])


def critical_path(reports: Path) -> CriticalPath:
    text = (reports / "timing.txt").read_text()
    latest = re.search(r"Latest arrival time in '.*' is (\d+):", text)
    # The path is listed from its end: each cell after its arrival time, with nets in between.
    steps = list(re.finditer(r"(?m)^ +\d+ +(\S.*?) \((\w+)\.[^)]*\)$", text))
    if not latest or not steps:
        raise ToolError(f"Yosys found no timed path; see {reports / 'timing.txt'}")
    first, last = steps[-1], steps[0]
    # Only registers and RAMs keep their names, so other cells are placed by the nearest named net.
    nets = re.findall(r"(?m)^ {8,}\\([a-zA-Z][^\s(]*)", text) or [""]
    port = re.search(r"(?m)^ +0 +\\(\S+).*<primary input>", text)
    clocked = re.search(r"\.(C|\w*CLK\w*)->", first[0])
    start = port[1] if port and not clocked else _cell_name(first, nets[-1])
    return CriticalPath(int(latest[1]) / 1000, start, _cell_name(last, nets[0]))


def _cell_name(step: re.Match[str], nearest_net: str) -> str:
    name, kind = step[1].strip().removeprefix("\\"), step[2]
    if "$" not in name:
        return name.removesuffix(f"\\{kind}")
    return f"a {kind} near {nearest_net}" if nearest_net else f"a {kind}"
