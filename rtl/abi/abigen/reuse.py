"""What another project needs of a family: a top level, a bench, a file list and a FuseSoC file."""

import json
import os
import re
from pathlib import Path

from abigen.model import Family, Hardware
from abigen.text import NOTICE, SPDX, join

_VERSION = "0.1.0"
_ADAPTER = ["common/stream_reg.sv", "axis/axis_adapter.sv"]
_BENCH = ["axis/core_rules.sv", "axis/axis_replay.sv"]
_ANSWERS = "known_answers.hex"

#: The direction, width and name of each port of the top level, after the clock and the reset.
_STREAMS = [
    ("input", 1, "s_axis_tvalid"),
    ("output", 1, "s_axis_tready"),
    ("input", 64, "s_axis_tdata"),
    ("input", 1, "s_axis_tlast"),
    ("output", 1, "m_axis_tvalid"),
    ("input", 1, "m_axis_tready"),
    ("output", 64, "m_axis_tdata"),
    ("output", 1, "m_axis_tlast"),
]
#: The core interface: each wire, its width and whether the core drives it.
_WIRES = [
    ("job_valid", 1, False),
    ("job_ready", 1, True),
    ("job_op", 8, False),
    ("job_variant", 8, False),
    ("job_in_words", 24, False),
    ("job_out_words", 24, False),
    ("in_valid", 1, False),
    ("in_ready", 1, True),
    ("in_data", 64, False),
    ("out_valid", 1, True),
    ("out_ready", 1, False),
    ("out_data", 64, True),
    ("done", 1, True),
    ("status", 8, True),
]


def files(rtl: Path, family: Family, hardware: Hardware) -> dict[Path, str]:
    """Render all four. FuseSoC takes no file from above a core's own, so that one is in `rtl`."""
    top, bench = (family.folder / f"{family.ident}_{part}.sv" for part in ("axis", "axis_tb"))
    names = dict.fromkeys([*_shared(rtl, hardware), *hardware.sources, *_ADAPTER])
    design = [*(rtl / name for name in names), top]
    listing = [os.path.relpath(path, family.folder) for path in design]
    return {
        top: top_level(family, hardware),
        bench: _bench(bench.stem, top.stem, hardware),
        family.folder / "files.f": join([*_heading("//"), *listing]),
        rtl / f"{family.ident}.core": _fusesoc(rtl, family, hardware, design, bench),
    }


def _shared(rtl: Path, hardware: Hardware) -> list[str]:
    """The shell's files that the core uses too, and that its table therefore leaves out."""
    own = (rtl / name for name in [*hardware.sources, *_ADAPTER])
    # A new family's table names its generated package before that has been written.
    mentioned = {word for path in own if path.exists() for word in _words(path)}
    needed: list[str] = []
    for name in reversed(hardware.shell_sources):
        if Path(name).stem in mentioned:
            needed.insert(0, name)
            mentioned |= _words(rtl / name)
    return needed


def _words(path: Path) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"//.*", "", path.read_text("utf-8-sig"))))


def _heading(comment: str) -> list[str]:
    return [f"{comment} {SPDX}", f"{comment} {NOTICE}"]


def _logic(bits: int, name: str) -> str:
    return f"logic [{bits - 1}:0] {name}" if bits > 1 else f"logic {name}"


def _listed(items: list[str], indent: int) -> str:
    return ",\n".join(" " * indent + item for item in items)


def _module(name: str, hardware: Hardware) -> str:
    items = [f"parameter int unsigned {k} = {v}" for k, v in hardware.parameters.items()]
    return f"module {name}" + (f" #(\n{_listed(items, 4)}\n)" if items else "")


def _with_parameters(module: str, hardware: Hardware) -> str:
    items = [f".{name}({name})" for name in hardware.parameters]
    return f"  {module}" + (f" #(\n{_listed(items, 6)}\n  )" if items else "")


def top_level(family: Family, hardware: Hardware) -> str:
    """Render the module that joins the adapter to a core."""
    name = f"{family.ident}_axis"
    ports = ["input logic clk_i", "input logic rst_ni"]
    ports += [f"{direction} {_logic(bits, port)}" for direction, bits, port in _STREAMS]
    adapter = [f".{wire}_{'oi'[from_core]}({wire})" for wire, _, from_core in _WIRES]
    core = [f".{wire}_{'io'[from_core]}({wire})" for wire, _, from_core in _WIRES]
    return join(
        [
            *_heading("//"),
            f"// {hardware.core} behind AXI4-Stream. axis_adapter describes the packets.",
            f"{_module(name, hardware)} (",
            _listed(ports, 4),
            ");\n",
            "  logic core_rst_n;",
            *(f"  {_logic(bits, wire)};" for wire, bits, _ in _WIRES),
            "  logic [2:0] unused_stage;\n",
            "  axis_adapter u_adapter (",
            _listed([".core_rst_no(core_rst_n)", *adapter, ".*"], 6),
            "  );\n",
            f"{_with_parameters(hardware.core, hardware)} u_core (",
            _listed([".clk_i", ".rst_ni(core_rst_n)", *core, ".stage_o(unused_stage)"], 6),
            "  );\n",
            "endmodule",
        ]
    )


def _bench(name: str, top: str, hardware: Hardware) -> str:
    return join(
        [
            *_heading("//"),
            f"// Replays known answers through {top}, and holds the core to its interface's rules.",
            f"{_module(name, hardware)};\n",
            "  logic clk_i, rst_ni;",
            *(f"  {_logic(bits, port)};" for _, bits, port in _STREAMS),
            "",
            "  axis_replay u_replay (.clk_o(clk_i), .rst_no(rst_ni), .*);",
            f"{_with_parameters(top, hardware)} u_top (.*);\n",
            f"  bind {hardware.core} core_rules u_rules (.*);\n",
            "endmodule",
        ]
    )


def _fusesoc(rtl: Path, family: Family, hardware: Hardware, design: list[Path], bench: Path) -> str:
    def fileset(name: str, paths: list[Path]) -> list[str]:
        entries = [f"      - {path.relative_to(rtl).as_posix()}" for path in paths]
        return [f"  {name}:", "    file_type: systemVerilogSource", "    files:", *entries]

    def flow(name: str, **options: object) -> list[str]:
        lines = [f"      {key}: {json.dumps(value)}" for key, value in options.items()]
        return [f"    flow: {name}", "    flow_options:", "      tool: verilator", *lines]

    answers = family.folder / _ANSWERS
    shipped = [
        f"      - {answers.relative_to(rtl).as_posix()}: {{file_type: user, copyto: {_ANSWERS}}}"
    ] * answers.exists()
    top, names = design[-1].stem, list(hardware.parameters)
    default = f", default: {_ANSWERS}" * answers.exists()
    return join(
        [
            "CAPI=2:",
            *_heading("#"),
            f"name: kempool:kem:{family.ident}:{_VERSION}",
            f"description: {hardware.core} behind AXI4-Stream\n",
            "filesets:",
            *fileset("rtl", design),
            *fileset("bench", [*(rtl / name for name in _BENCH), bench]),
            *shipped,
            "\nparameters:",
            f"  answers: {{datatype: str, paramtype: plusarg{default}}}",
            *(f"  {name}: {{datatype: int, paramtype: vlogparam}}" for name in names),
            "\ntargets:",
            "  default:",
            "    filesets: [rtl]",
            f"    toplevel: {top}",
            "  lint:",
            "    filesets: [rtl]",
            f"    toplevel: {top}",
            f"    parameters: [{', '.join(names)}]",
            *flow("lint", verilator_options=["-Wall", "-Wno-UNUSEDPARAM"]),
            "  sim:",
            "    filesets: [rtl, bench]",
            f"    toplevel: {bench.stem}",
            f"    parameters: [{', '.join(['answers', *names])}]",
            *flow(
                "sim",
                verilator_options=["--main", "--timing", "--assert", "--output-split 0"],
                make_options=["OPT_FAST=-O0", "OPT_GLOBAL=-O0"],
                run_options=["+verilator+rand+reset+2"],
            ),
        ]
    )
