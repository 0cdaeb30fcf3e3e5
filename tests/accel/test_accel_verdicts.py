"""Synthesis must keep apart the registers that check one another in implicit rejection."""

import gzip
import re

import pytest

from kempool_accel import design
from kempool_accel.synth import synthesise, synthesise_design

#: For a family's module: each register, under any name that Yosys may give it, and its bits.
MLKEM = {"differs_q": 1, "unequal_q": 1, "uncompared_q": 8}
FINISH = {"accept_q": 1, "reject_q": 1, "weight_q": 14, "sent_weight_q": 14}
DECODER = {"mismatch(_[io])?": 1, "agrees_q": 1, "agreed_q": 7, "nontrivial_q": 1}
REDRAW = {"differs_q": 1, "agrees_q": 1, "agreed_q": 11, "count_q": 9, "marked_q": 9}
LDPC = {"accept_q": 1, "reject_q": 1, "parity_q": 1, "weight_q": 16, "zeros_q": 9}


def missing(report, registers):
    """Those with too few flip-flops. Two registers that were merged have only one's name."""
    netlist = gzip.decompress((report.reports / "netlist.v.gz").read_bytes()).decode()
    cells = re.findall(r"(?m)^  \) \\(?:\S*\.)?(\w+)(?:\[\d+\])?\\FD[RS]E ", netlist)
    return [
        name
        for name, bits in registers.items()
        if sum(bool(re.fullmatch(name, cell)) for cell in cells) < bits
    ]


@pytest.mark.parametrize(
    ("family", "module", "registers"),
    [
        ("mlkem", "mlkem_mover", MLKEM),
        ("mceliece", "mceliece_decap_finish", FINISH),
        ("ldpc", "ldpc_redraw", REDRAW),
    ],
)
def test_a_module_keeps_them(family, module, registers):
    whole = design.resolve(family, variant=design.builds(family, design.RTL)[0])
    sources = tuple(source for source in whole.sources if source.path.stem != design.TOP)
    report = synthesise(design.Circuit(module, sources, {}, {}), whole.device)
    assert missing(report, registers) == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "variant", "registers"),
    [
        ("mlkem", None, {name: 3 * bits for name, bits in MLKEM.items()}),
        ("mceliece", "mceliece6688128", FINISH | DECODER),
        ("ldpc", None, REDRAW | LDPC),
    ],
)
def test_a_bitstream_keeps_them(family, variant, registers):
    report = synthesise_design(design.resolve(family, "balanced", variant=variant))
    assert missing(report, registers) == []


def test_a_plain_copy_is_seen_to_be_merged(tmp_path):
    file = tmp_path / "copies.sv"
    file.write_text(
        "module copies (input logic clk_i, a_i, b_i, output logic y_o);\n"
        "  logic first_q, second_q;\n"
        "  always_ff @(posedge clk_i) {first_q, second_q} <= {2{a_i}};\n"
        "  assign y_o = first_q && second_q && b_i;\n"
        "endmodule\n"
    )
    report = synthesise(design.Circuit("copies", (design.Source.read(file),), {}, {}), "xc7z020")
    assert len(missing(report, {"first_q": 1, "second_q": 1})) == 1
