"""Runs the proofs in rtl/formal, and checks that they are able to fail."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.sources import ROOT
from kempool_accel.toolchain import tool

full = pytest.mark.full

# The shell's proof rests on those of its parts, for the same number of cores.
PARTS = ["reg", "fifo", "axil", "regs", "lane", "dispatch", "reader2", "writer2"]
STEPS = ["control", "offsets", "addresses"]
LARGER = ["fifo16", *(f"{part}{n}" for n in (1, 3) for part in ("reader", "writer", *STEPS))]
PROOFS = [*PARTS, *(f"{step}2" for step in STEPS), *(pytest.param(n, marks=full) for n in LARGER)]


def sby(task, tmp_path, rtl=ROOT / "rtl"):
    """Runs one task, and returns its verdict and its log."""
    python, yosys = Path(sys.executable).parent, tool("yosys")
    command = [python / "yowasp-sby", "--yosys", yosys, "-d", tmp_path / "work"]
    for name in "abc", "smtbmc", "witness":
        command += [f"--{name}", f"{yosys}-{name}"]
    with subprocess.Popen(
        [*command, "proofs.sby", task],
        cwd=rtl / "formal",
        env={**os.environ, "PATH": f"{python}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as child:
        try:
            log = child.communicate()[0]
        finally:
            child.terminate()  # if the test is interrupted, this lets sby stop its solvers
    verdict = re.search(r"DONE \((\w+)", log)
    return verdict and verdict[1], log


@pytest.mark.parametrize("name", PROOFS)
def test_proof(name, tmp_path):
    verdict, log = sby(f"prove_{name}", tmp_path)
    assert verdict == "PASS", log


@pytest.mark.parametrize("name", PARTS)
def test_covers_are_reached(name, tmp_path):
    verdict, log = sby(f"cover_{name}", tmp_path)
    assert verdict == "PASS", log
    assert "Reached cover statement" in log


def replace(file, old, new):
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def fault(task, file, right, wrong, caught_by, marks=()):
    return pytest.param(task, file, right, wrong, caught_by, id=f"{task}-{caught_by}", marks=marks)


FAULTS = [
    fault("reg", "stream_reg", "if (in_ready_o) spare_q", "spare_q", "order_kept"),
    fault("fifo", "stream_fifo", "= !stored_q[AddrBits]", "= 1'b1", "no_overflow"),
    fault(
        "axil",
        "shell_axil",
        "<= s_axi_arvalid &&",
        "<= s_axi_arvalid && s_axi_araddr != 12'hF00 &&",
        "reads_answered",
    ),
    fault("regs", "shell_regs", "writable = !pending_o", "writable = 1'b1", "ring_is_locked"),
    fault("reader2", "shell_issuer", "(valid_o && !ready_i)", "1'b0", "address_holds"),
    fault("reader2", "shell_issuer", "8'(granted_len_o)", "8'(granted_len_o) + 8'd1", "within_4kb"),
    fault("writer2", "shell_writer", "wlast <= left_q == '0", "wlast <= left_q <= 1", "wlast_ends"),
    fault("lane", "shell_splitter", "? last_q[LenBits-1:0] :", "? '1 :", "its_segments"),
    fault("lane", "shell_store", "spare_q > level_t", "spare_q >= level_t", "data_for_each_pop"),
    fault("dispatch", "shell_dispatch", "last < size", "last <= size", "job_is_in_the_batch"),
    fault("dispatch", "shell_dispatch", "? key_words_i :", "? '1 :", "is_in_the_batch"),
    fault("reader2", "shell_issuer", "? key_base_i :", "? base_i :", "address_is_right"),
    fault("dispatch", "shell_dispatch", " || last[OffsetBits]", "", "job_is_the_descriptor"),
    fault("dispatch", "shell_dispatch", "sum_input <= 8'd1", "sum_input <= 8'd2", "the_descriptor"),
    fault("control2", "shell_batch", "if (bus_idle_i) state_d", "state_d", "closed|busy_are_open"),
    fault(
        "control2",
        "shell",
        "dispatched && &lane_idle",
        "dispatched",
        "closed|busy_are_open|active_has",
        full,
    ),
    fault(
        "offsets2", "shell_issuer", "burst_i[choice].offset", "burst_i[0].offset", "offset", full
    ),
    fault("addresses2", "shell", ".base_i   (write_base)", ".base_i(read_base)", "address_wr"),
]


@pytest.mark.parametrize(("name", "module", "right", "wrong", "caught_by"), FAULTS)
def test_planted_fault_is_caught(name, module, right, wrong, caught_by, tmp_path):
    rtl = shutil.copytree(ROOT / "rtl", tmp_path / "rtl")
    [file] = rtl.glob(f"*/{module}.sv")
    replace(file, right, wrong)
    if name.startswith(tuple(STEPS)):
        # The wipe after reset puts a trace out of a search's reach; the induction step must fail.
        verdict, log = sby(f"prove_{name}", tmp_path, rtl)
        assert verdict == "UNKNOWN", log
        assert re.search(rf"failed.*({caught_by})", log), log
    else:
        # With every other property gone, a trace from reset must break this one.
        only = f"chformal -assert -remove c:* c:*{caught_by}* %d\n"
        replace(rtl / "formal/proofs.sby", "delete -output", f"{only}delete -output")
        replace(rtl / "formal/proofs.sby", "aigsmt z3", "aigsmt none")
        verdict, log = sby(f"search_{name}", tmp_path, rtl)
        assert verdict == "FAIL", log
