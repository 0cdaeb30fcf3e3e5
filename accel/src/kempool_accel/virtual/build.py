"""Compiles a design and the harness into a shared library, once for each set of sources.

The compiler is driven from here and not by Verilator's makefile. That gives true progress, parses
Verilator's headers a few times and not once a file, and shares its runtime between designs.
"""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import cache, toolchain
from ..design import Circuit, Design
from ..errors import DesignError
from ..progress import Progress, to_stderr, within

_HARNESS = Path(__file__).parent / "harness"
HWH = Path(__file__).with_name("board.hwh")
#: The library is the virtual board's bitstream, and pynq wants one to have this suffix.
_LIBRARY = "board.bit"

_VERILATOR_FLAGS = [
    *("--cc", "--prefix", "Vtop", "--Mdir", "model", "--no-timing", "--assert", "-O3"),
    *("--x-initial", "unique", "--x-assign", "unique"),
    *("--output-split-cfuncs", "500"),
    # The RTL's own tests lint it. Another Verilator's new warning must not stop a user's build.
    "-Wno-fatal",
]
_GUARD = re.compile(r"%(?:Warning|Error)-USER(?:ERROR|FATAL): \S+ (.*)")
_CXX_FLAGS = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-pthread", "-w"]
#: For code that runs on every cycle. The rest is compiled without optimisation.
_HOT_FLAGS = ["-O2"]
#: Model files are joined into units of about this size.
_UNIT_BYTES = 1 << 20


@dataclass(frozen=True)
class SimulatorBuild:
    #: The library, with a .hwh beside it.
    bitstream: Path
    #: Of the sources, parameters and tools. The hardware's `build_hash` registers hold it.
    build_hash: int


@dataclass(frozen=True)
class Extension:
    """More for a simulator's library, such as the fault campaign's way into the registers."""

    verilator_flags: Sequence[str]
    #: Adds C++ files to the folder that holds Verilator's.
    add_sources: Callable[[Path], None]
    #: Changes whenever the two above do.
    digest: str


def build(
    design: Design,
    *,
    traces: bool = False,
    progress: Progress = to_stderr,
    exported: Circuit | None = None,
    extension: Extension | None = None,
) -> SimulatorBuild:
    """`traces` adds waveforms, which slow the build and the simulation but change no cycle.

    `exported` is simulated in the design's place: it is what another flow has made of it.
    """
    cxx = toolchain.cxx()
    verilator = toolchain.tool("verilator", within(progress, 0, 0.1))
    include = Path(toolchain.ask([verilator, "--getenv", "VERILATOR_ROOT"])) / "include"
    compiler = [*cxx, *_CXX_FLAGS, f"-DVM_TRACE={traces:d}", f"-I{include}", f"-I{include}/vltstd"]
    tools = cache.digest(
        os.uname().machine,
        toolchain.ask([verilator, "--version"]),
        toolchain.ask([*cxx, "--version"]),
        *_VERILATOR_FLAGS,
        *_CXX_FLAGS,
        *_HOT_FLAGS,
    )
    harness = {path.name: path.read_bytes() for path in sorted(_HARNESS.iterdir())}
    key = (exported or design.circuit(0)).digest(tools, HWH.read_bytes(), *harness.values())
    suffix = "-traced" if traces else ""
    name = f"{design.family}-{key}{suffix}" + (f"-{extension.digest}" if extension else "")

    def compile_runtime(space: cache.Workspace) -> None:
        names = ["verilated.cpp", "verilated_threads.cpp"] + ["verilated_vcd_c.cpp"] * traces
        _compile(space, compiler + _HOT_FLAGS * traces, "runtime", names)

    def runtime() -> Path:
        return (
            cache.entry("sim", f"runtime-{tools}{suffix}", compile_runtime, progress) / "runtime.o"
        )

    def compile_board(space: cache.Workspace) -> None:
        what = " ".join(filter(None, ["the", design.family, design.variant, "simulator"]))
        progress(0.1, f"translating {what} with Verilator")
        circuit = exported or design.circuit(int(key, 16))
        flags = [*_VERILATOR_FLAGS, "--top-module", circuit.top] + ["--trace-vcd"] * traces
        flags += extension.verilator_flags if extension else []
        command: list[str | Path] = [verilator, *flags, *circuit.export(space.path)]
        space.run(f"translating {what}", command, on_line=partial(_heed_guards, design))
        model = space.path / "model"
        for file, text in harness.items():
            (model / file).write_bytes(text)
        if extension:
            extension.add_sources(model)

        files = sorted(model.glob("*.cpp"))
        cold = [path for path in files if path.stem.endswith("__Slow")]
        hot = [path for path in files if path not in cold]
        units = [(compiler + _HOT_FLAGS, unit) for unit in _units(hot)]
        units += [(compiler, unit) for unit in _units(cold)]
        steps: list[Callable[[], Path]] = [
            partial(_compile, space, command, f"model/unit{n}", [path.name for path in unit])
            for n, (command, unit) in enumerate(units)
        ]
        # Of inline functions' copies the linker keeps the first, so the optimised units lead.
        objects = _in_parallel([*steps, runtime], f"compiling {what}", within(progress, 0.2, 0.95))
        space.run(f"linking {what}", [*cxx, "-shared", "-pthread", "-o", _LIBRARY, *objects])
        shutil.copy(HWH, space.path)
        shutil.rmtree(model)
        progress(1.0, f"{what} is built")

    folder = cache.entry("sim", name, compile_board, progress)
    return SimulatorBuild(folder / _LIBRARY, int(design.digest if exported else key, 16))


def _heed_guards(design: Design, line: str) -> None:
    """To Verilator a core's `$error` is a warning, and those do not stop it."""
    if guard := _GUARD.match(line):
        raise DesignError(f"{design.family} refuses these parameters: {guard[1]}")


def _units(files: Sequence[Path]) -> list[list[Path]]:
    """Deals the files into groups of similar size."""
    sizes = {path: path.stat().st_size for path in files}
    units: list[list[Path]] = [[] for _ in range(1 + sum(sizes.values()) // _UNIT_BYTES)]
    for path in sorted(files, key=lambda path: -sizes[path]):
        min(units, key=lambda unit: sum(sizes[member] for member in unit)).append(path)
    return [unit for unit in units if unit]


def _compile(space: cache.Workspace, command: list[str], name: str, files: list[str]) -> Path:
    (space.path / f"{name}.cc").write_text("".join(f'#include "{file}"\n' for file in files))
    space.run("compiling the simulator", [*command, "-c", f"{name}.cc", "-o", f"{name}.o"])
    return space.path / f"{name}.o"


def _in_parallel(steps: list[Callable[[], Path]], doing: str, progress: Progress) -> list[Path]:
    progress(0.0, doing)
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        futures = [pool.submit(step) for step in steps]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(done / len(futures), doing)
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
