"""Builds a module with Verilator and runs a file's cocotb tests on it.

Python sets a bench's pace, so models are compiled without optimisation, against one precompiled
header and one runtime that all benches share. Registers and RAM start with random contents.

COCOTB_RANDOM_SEED picks another seed, and COCOTB_TEST_FILTER (a regular expression) some tests.
"""

import functools
import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

from cocotb_tools import config
from cocotb_tools.runner import get_runner

from harness.sources import FILES, sources
from kempool_accel import cache
from kempool_accel.progress import to_stderr
from kempool_accel.toolchain import ask, cxx, tool

_VERILATOR_FLAGS = [
    *("--cc", "--vpi", "--public-flat-rw", "--assert", "--prefix", "Vtop", "--Mdir", "."),
    *("--timescale", "1ns/1ns", "--x-initial", "unique", "-Wno-fatal"),
]
_RUNTIME = ["verilated.cpp", "verilated_dpi.cpp", "verilated_threads.cpp", "verilated_vpi.cpp"]
_HEADERS = ["verilated.h", "verilated_dpi.h", "verilated_vpi.h"]


def _include(path, files):
    path.write_text("".join(f'#include "{file}"\n' for file in files))


@functools.cache
def _runtime():
    """The compiler's command, and the folder with the shared header and object files."""
    verilator = tool("verilator")
    include = Path(ask([verilator, "--getenv", "VERILATOR_ROOT"])) / "include"
    compiler = [*cxx(), "-std=gnu++17", "-w", "-DVM_VPI=1", f"-I{include}", f"-I{include}/vltstd"]

    def build(space):
        _include(space.path / "common.h", _HEADERS)
        space.run("precompiling Verilator's headers", [*compiler, "-xc++-header", "common.h"])
        for file in _RUNTIME:
            space.run(f"compiling {file}", [*compiler, "-c", include / file])

    key = cache.digest(ask([verilator, "--version"]), ask([*cxx(), "--version"]), *compiler)
    return compiler, cache.entry("benches", f"runtime-{key}", build, to_stderr)


def _build(top, parameters, defines, rules):
    compiler, runtime = _runtime()
    files = sources(*(value for value in defines.values() if value in FILES), *rules, top)
    binds = "".join(f"bind {top} {name} u_{name} (.*);\n" for name in rules)
    flags = [
        *_VERILATOR_FLAGS,
        *("--top-module", top),
        *(f"-G{name}={value}" for name, value in parameters.items()),
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]
    # Each clone has its own environment, so the model names no folder: `run` supplies it.
    libraries = [f"-L{config.libs_dir}", "-lcocotbvpi_verilator"]

    def build(space):
        (space.path / "binds.sv").write_text(binds)
        space.run(f"verilating {top}", [tool("verilator"), *flags, *files, "binds.sv"])
        main = config.share_dir / "lib/verilator/verilator.cpp"
        _include(space.path / "all.cpp", [*sorted(space.path.glob("*.cpp")), main])
        inputs = ["-I.", "-include", runtime / "common.h", "all.cpp", *runtime.glob("*.o")]
        space.run(f"compiling {top}", [*compiler, *inputs, *libraries, "-pthread", "-o", top])

    texts = (file.read_bytes() for file in files)
    key = cache.digest(runtime.name, version("cocotb"), *flags, *texts)
    return cache.entry("benches", f"{top}-{key}", build, to_stderr)


def run(top, bench, *, parameters=None, defines=None, only=None, rules=(), assertions=True):
    """Runs the cocotb tests in the file `bench` on the module `top`.

    `only` is a regular expression that picks tests by name. Fails if any fails, or if none ran.
    `rules` names modules of assertions to bind into `top`. A bench that strikes registers turns
    `assertions` off.
    """
    seed = int(os.environ.get("COCOTB_RANDOM_SEED", "1"))
    model = _build(top, parameters or {}, defines or {}, rules)
    path = os.pathsep.join(filter(None, [str(config.libs_dir), os.environ.get("LD_LIBRARY_PATH")]))
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, LD_LIBRARY_PATH=path):
        results = Path(folder) / "results.xml"
        stopped = False
        try:
            get_runner("verilator").test(
                test_module=Path(bench).stem,
                hdl_toplevel=top,
                hdl_toplevel_lang="verilog",
                build_dir=model,
                test_dir=folder,
                results_xml=str(results),
                seed=seed,
                test_filter=only,
                plusargs=["+verilator+rand+reset+2", f"+verilator+seed+{seed % 2**30 + 1}"]
                + ["+verilator+noassert"] * (not assertions),
                # Otherwise cocotb has pytest recompile every library that a bench imports.
                extra_env={"COCOTB_REWRITE_ASSERTION_FILES": Path(bench).name},
            )
        # The second comes when an assertion in the RTL ends the simulator.
        except (SystemExit, RuntimeError):
            stopped = True
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    # A child element other than these says that the test failed, erred or was skipped.
    neutral = {"properties", "system-out", "system-err"}
    bad = [case.get("name") for case in cases if any(child.tag not in neutral for child in case)]
    if bad or stopped or not cases:
        reason = f"{', '.join(bad)} did not pass" if bad else "no test ran to its end"
        raise AssertionError(f"{top}, seed {seed}: {reason}; see the captured output")
