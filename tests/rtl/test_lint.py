"""Verilator and slang on all RTL, with every warning an error."""

import itertools
import subprocess

import pyslang
import pytest
import tomli

from harness.sources import FILES, ROOT, sources
from kempool_accel import design
from kempool_accel.toolchain import tool

FAMILIES = sorted([*ROOT.glob("rtl/*/family.toml"), *ROOT.glob("tests/rtl/*/family.toml")])


def bitstreams(path):
    """Every preset, variant and decoder. A quick run has each of them once, not each mix."""
    presets, variants = list(tomli.loads(path.read_text())["presets"]), design.builds(path)
    probe = design.resolve(path, variant=variants[0], if_declared={"Decoder": 0})
    decoders = range(len(design.DECODERS) if "Decoder" in probe.parameters else 1)
    choices = presets, variants, decoders
    quick = list(
        itertools.islice(zip(*map(itertools.cycle, choices), strict=False), max(map(len, choices)))
    )
    for mix in itertools.product(*choices):
        name = "-".join(str(part) for part in (path.parent.name, *mix) if part)
        yield pytest.param(path, *mix, id=name, marks=() if mix in quick else pytest.mark.full)


BITSTREAMS = [case for path in FAMILIES for case in bitstreams(path)]
# The top level is linted with each family, the properties with the modules that they are bound to.
# test_reuse.py lints the AXI4-Stream top levels, and runs their bench.
MODULES = [
    name
    for name, path in FILES.items()
    if not name.endswith(("_pkg", "_axis", "_axis_tb"))
    and name not in (design.TOP, "axis_replay")
    and path.parent.name != "formal"
]


def verilator_complaints(top, arguments):
    command = [tool("verilator"), "--lint-only", "-Wall", "--quiet", "--top-module", top]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    return done.stderr + done.stdout if done.returncode else ""


def slang_complaints(top, arguments):
    driver = pyslang.driver.Driver()
    driver.addStandardArgs()
    quoted = " ".join(f'"{argument}"' for argument in arguments)
    # lowRISC's style, which the RTL follows, asks for a default in a `unique case`.
    warnings = "-Wextra -Wno-case-redundant-default -Werror"
    assert driver.parseCommandLine(f"slang {warnings} --threads 1 --top {top} {quoted}")
    assert driver.processOptions()
    assert driver.parseAllSources()
    return "" if driver.runFullCompilation(quiet=True) else "see slang's captured output"


LINTERS = pytest.mark.parametrize("complaints", [verilator_complaints, slang_complaints])


@LINTERS
@pytest.mark.parametrize(("family", "preset", "variant", "decoder"), BITSTREAMS)
def test_top_level(complaints, family, preset, variant, decoder, tmp_path, monkeypatch):
    chosen = design.resolve(family, preset, variant=variant, if_declared={"Decoder": decoder})
    arguments = chosen.circuit(build_hash=2**64 - 1).export(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert not complaints(design.TOP, arguments)


@LINTERS
@pytest.mark.parametrize("module", MODULES)
def test_module(complaints, module):
    # One module uses only part of a package. The top levels show what nothing uses.
    waivers = ["-Wno-UNUSEDPARAM"] if complaints is verilator_complaints else []
    assert not complaints(module, [*waivers, *sources(module)])


@pytest.mark.parametrize("top", ["shell", "shell_axil", "stream_fifo_proof", "stream_reg_proof"])
def test_properties(top):
    names = [name for name, path in FILES.items() if path.parent.name == "formal"]
    used = {path.stem for path in sources(top)}
    bound = [name for name in names if name.removesuffix("_props") in used]
    assert not slang_complaints(top, [f"-DPROOF_TOP={top}", *sources(top, "reset_props", *bound)])


def test_every_file_names_its_licence():
    patterns = "*.sv", "*.f", "*.core", "*.hex", "*.sby", "*.toml"
    folders = ROOT / "rtl", ROOT / "tests/rtl"
    files = [path for folder in folders for kind in patterns for path in folder.rglob(kind)]
    assert set(FILES.values()) < set(files)
    line = "SPDX-License-Identifier: Apache-2.0\n"
    assert [path for path in files if line not in path.read_text()[:60]] == []


@LINTERS
def test_a_warning_is_an_error(complaints, tmp_path):
    file = tmp_path / "narrow.sv"
    file.write_text("module narrow (input [7:0] a, output [3:0] b);\n  assign b = a;\nendmodule\n")
    assert complaints("narrow", [file])
