"""The virtual board itself: its DRAM model, its checks, its reproducibility and its builds."""

import random
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pynq
import pytest

from accel_support import (
    ECHO,
    HANGING_JOB,
    answers,
    assert_echoed,
    copy_job,
    pack,
    random_echo_jobs,
    run,
)
from kempool_accel import cache, design, toolchain
from kempool_accel.abi import Register
from kempool_accel.errors import DesignError, HardwareError, ToolError
from kempool_accel.virtual import build as builder

JOBS = random_echo_jobs(random.Random(0), 10)


@pytest.fixture(scope="module")
def dram_check(tmp_path_factory):
    program = tmp_path_factory.mktemp("dram") / "check"
    source, harness = Path(__file__).with_name("dram_check.cpp"), f"-I{builder._HARNESS}"
    flags = ["-std=c++17", "-Wall", "-Werror", harness, "-o", program]
    subprocess.run([*toolchain.cxx(), *flags, source], check=True)
    return program


@pytest.mark.parametrize(
    ("scenario", "outcome"),
    [
        ("read_latency", "50"),
        ("reads_outstanding", "8"),
        ("writes_outstanding", "8"),
        ("write", "50 0 103"),
        ("last_bytes", "fine"),
        ("long", "a read of 17 beats at 0x10000 is longer than 16 beats"),
        ("page", "a read of 2 beats at 0x10ff8 crosses a 4 KB boundary"),
        ("unaligned", "a read of 1 beats at 0x10004 is not of whole, aligned words"),
        ("narrow", "a read of 1 beats at 0x10000 is not of whole, aligned words"),
        ("wrapping", "a read of 2 beats at 0x10000 is not an INCR burst"),
        ("below", "a read of 1 beats at 0xfff8 is outside every allocated buffer"),
        ("above", "a write of 1 beats at 0x12000 is outside every allocated buffer"),
        ("early_last", "WLAST is misplaced"),
        ("no_last", "WLAST is misplaced"),
        ("ar_withdrawn", "AR changed before ARREADY"),
        ("aw_withdrawn", "AW changed before AWREADY"),
        ("w_withdrawn", "W changed before WREADY"),
    ],
)
def test_dram_model(dram_check, scenario, outcome):
    assert toolchain.ask([dram_check, scenario]) == outcome


def test_a_stray_access_stops_the_board_for_good(device, driver):
    device.simulator.write(Register.RING_ADDRESS_LO, 0x4000)
    for action in (lambda: run(driver, JOBS), driver.wipe):
        with pytest.raises(HardwareError, match="at 0x4000 is outside every allocated buffer"):
            action()


def test_an_unmapped_register_is_an_error(device):
    with pytest.raises(HardwareError, match="nothing answers at 0x43c01000"):
        pynq.MMIO(0x43C0_1000).read()


def test_only_polling_lets_much_time_pass(device, open_driver):
    def cycles_of(action):
        before = device.simulator.cycles
        action()
        return device.simulator.cycles - before

    driver = open_driver(job_cycles=50_000)
    assert cycles_of(driver.cycles) < 30
    assert cycles_of(lambda: driver.submit(pack([HANGING_JOB]))) < 10
    device.reads = 0
    assert cycles_of(driver.collect) > 50_000
    assert device.reads < 500


def cycle_counts(driver):
    result = driver.run(pack(JOBS))
    return result.device_cycles, [answer.cycles for answer in answers(pack(JOBS), result.output)]


def test_fixed_dram_gives_the_same_cycles_whatever_came_before(plug_in, open_driver):
    counts = []
    for seed in range(3):
        plug_in(seed=seed)
        driver = open_driver()
        run(driver, JOBS[: seed + 1])
        counts += [cycle_counts(driver), cycle_counts(driver)]
    assert counts == [counts[0]] * 6


def test_stalls_follow_their_seed(plug_in, open_driver):
    counts = []
    for seed in (1, 1, 2):
        plug_in(seed=seed, stalls=True)
        counts.append(cycle_counts(open_driver()))
    assert counts[0] == counts[1] != counts[2]


def echo_with(old, new):
    """The echo design, with a change to its core."""
    echo = design.resolve(ECHO, "area")
    [core] = (source for source in echo.sources if source.path.stem == echo.core)
    assert old.encode() in core.text
    changed = replace(core, text=core.text.replace(old.encode(), new.encode()))
    return replace(echo, sources=tuple(changed if one is core else one for one in echo.sources))


def test_registers_start_random_but_seeded(plug_in):
    def before_reset(seed):
        simulator = plug_in(seed=seed).simulator
        try:
            return simulator.read(Register.CYCLES_LO)
        except HardwareError as error:
            return str(error)

    outcomes = [before_reset(seed) for seed in range(8)]
    assert outcomes == [before_reset(seed) for seed in range(8)]
    assert len(set(outcomes)) > 1


@pytest.mark.full
def test_ram_starts_random_but_seeded(plug_in, open_driver):
    """This core answers from a RAM that nothing has written."""
    leaky = echo_with(
        "assign out_data_o = (copying ? in_data_i : sum_q) + 64'(plus_one_q);",
        "sdp_ram u_leak (.clk_i, .write_i(rst_ni && in_valid_i && in_data_i == 1),"
        " .write_addr_i(8'd0), .write_data_i(in_data_i), .read_i(1'b1),"
        " .read_addr_i(8'd7), .read_data_o(out_data_o));",
    )
    outputs = []
    for seed in 1, 1, 2:
        plug_in(builder.build(leaky), seed=seed)
        outputs.append(run(open_driver(), [copy_job(bytes(8))])[0].output)
    assert outputs[0] == outputs[1] != outputs[2]


def test_a_trace_is_a_waveform_of_a_build_with_its_own_parameters(
    plug_in, open_driver, echo_build, tmp_path
):
    built = builder.build(design.resolve(ECHO, "area", {"ThinkCycles": 777}), traces=True)
    plug_in(built, trace=(trace := tmp_path / "run.vcd"))
    driver = open_driver()
    assert (driver.identity.cores, driver.identity.build_hash) == (1, built.build_hash)
    assert built.build_hash != echo_build.build_hash
    found = run(driver, JOBS)
    assert_echoed(JOBS, found)
    assert all(answer.cycles > 777 for job, answer in zip(JOBS, found, strict=True) if job.op == 2)
    waveform = trace.read_text()
    assert " m_axi_araddr " in waveform
    assert "\n#10000\n" in waveform


def test_a_second_build_comes_from_the_cache(echo_build):
    reports = []
    assert builder.build(design.resolve(ECHO), progress=lambda *r: reports.append(r)) == echo_build
    assert not reports


def test_any_change_of_input_is_another_build(echo_build, monkeypatch, tmp_path):
    toolchain_path = toolchain.tool("verilator")
    monkeypatch.setattr(toolchain, "tool", lambda *_: toolchain_path)
    monkeypatch.setattr(cache, "entry", lambda *_: tmp_path)
    echo = design.resolve(ECHO)
    first, *rest = echo.sources

    moved = replace(first, path=tmp_path / first.path.name)
    assert builder.build(replace(echo, sources=(moved, *rest))).build_hash == echo_build.build_hash

    designs = [
        echo,
        replace(echo, sources=(replace(first, text=first.text + b"\n"), *rest)),
        design.resolve(ECHO, "area"),
        design.resolve(ECHO, overrides={"ThinkCycles": 3}),
        design.resolve(ECHO, overrides={"Variants": 1}),
    ]
    hashes = [builder.build(changed).build_hash for changed in designs]

    monkeypatch.setattr(
        builder, "_HARNESS", shutil.copytree(builder._HARNESS, tmp_path / "harness")
    )
    (tmp_path / "harness/dram.h").write_text("")
    hashes.append(builder.build(echo).build_hash)

    ask = toolchain.ask
    monkeypatch.setattr(toolchain, "ask", lambda command: ask(command) + "+")
    hashes.append(builder.build(echo).build_hash)
    assert len(set(hashes)) == len(hashes)


@pytest.mark.parametrize("task", ['$error("', '$fatal(1, "'])
def test_a_cores_guard_stops_the_build(task):
    guard = f'if (ThinkCycles > 0) begin : g_no {task}Think less"); end\nendmodule'
    with pytest.raises(DesignError, match=r"^echo refuses these parameters: Think less$"):
        builder.build(echo_with("endmodule", guard))


def test_broken_rtl_is_quoted():
    echo = design.resolve(ECHO)
    broken = design.Source(Path("broken.sv"), b"module broken(; endmodule")
    with pytest.raises(ToolError, match=r"(?s)translating the echo simulator failed.*broken\.sv:1"):
        builder.build(replace(echo, sources=(*echo.sources, broken)))
