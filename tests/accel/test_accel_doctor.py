"""`kempool-agent doctor`, on the virtual board and on a mock of a real board's files."""

import argparse
import crypt
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest

from agent_support import AGENT, WAIT_S, fails_to_start
from kempool_accel import abi, design
from kempool_accel.agent import choices
from kempool_accel.bitstreams import Description
from kempool_accel.doctor import known, speeds
from kempool_accel.doctor.examine import Examination
from kempool_accel.errors import AccelError
from kempool_accel.virtual.build import build

BUILDS = [(family, variant) for family in design.families() for variant in design.builds(family)]


def doctor(*arguments, status=0, cwd=None):
    command = [AGENT, "doctor", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30 * WAIT_S, cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def examine(root, *arguments):
    """The report of a doctor in this process, which starts no agent."""
    parser = argparse.ArgumentParser()
    choices.add_arguments(parser)
    args = parser.parse_args(map(str, arguments), argparse.Namespace(all=False, sink=None))
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(speeds, "agent_speeds", lambda *_: (1.0, 1.0))
        return Examination(args, lambda _check: None, root).run([])


@pytest.fixture
def image(tmp_path, monkeypatch):
    """A board's files after the guide has been followed."""
    lay_out(
        tmp_path,
        {
            "sys/class/fpga_manager/fpga0/state": "operating\n",
            "sys/class/net/eth0/device/uevent": "",
            "sys/class/net/eth0/speed": "1000\n",
            "sys/class/net/eth1/device/uevent": "",
            "sys/class/net/eth1/speed": "-1\n",
            "sys/class/net/veth0/speed": "10000\n",
            "dev/dri/renderD128": "",
            "proc/device-tree/model": "Zynq Z2\0",
            "proc/meminfo": "MemTotal: 503000 kB\nCmaTotal:         131072 kB\n",
            "proc/swaps": "Filename Type Size Used Priority\n",
            "proc/7/cmdline": "grep\0-r\0smbd\0",
            "etc/shadow": f"root:!:1::::::\nxilinx:{crypt.crypt('a new one')}:1::::::\n",
            "bin/timedatectl": "#!/bin/sh\necho yes\n",
            "bin/xclbinutil": "",
        },
    )
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("XILINX_XRT", "/usr")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return tmp_path


def test_the_virtual_board_passes_and_is_called_simulated(tmp_path):
    printed = doctor("--virtual", cwd=tmp_path)
    assert "This board is simulated" in printed
    assert "simulated cycles" in printed
    text = (tmp_path / "kempool-doctor.json").read_text()
    assert str(tmp_path) not in text
    report = json.loads(text)
    assert (report["passed"], report["backend"]) == (True, "simulator")
    measured = report["measured"]
    assert (measured["virtual"], measured["clock_hz"]) == (True, 100_000_000)
    assert measured["round_trip_s"] > 0
    assert measured["tls_bytes_per_s"] > 0
    [answers] = [each["known_answers"] for each in report["bitstreams"]]
    assert len(answers) == 15
    assert all(answer["right"] and answer["cycles"] > 500 for answer in answers)


@pytest.mark.parametrize(
    ("family", "variant"),
    [
        pytest.param(*build, marks=() if build[1] in (None, "mceliece348864") else pytest.mark.full)
        for build in BUILDS
    ],
)
def test_every_bitstream_gives_the_known_answers(tmp_path, family, variant):
    report = examine(tmp_path, "--virtual", "--family", family, "--variant", variant or "")
    assert report["passed"], report["checks"]
    assert report["bitstreams"][0]["known_answers"]


@pytest.mark.parametrize("name", abi.FAMILIES)
def test_every_operation_of_every_variant_has_a_known_answer(name):
    family = abi.FAMILIES[name]
    for variant, code in family.variants.items():
        cases = known.for_bitstream(Description.of_family(family.id, 1 << code))
        found = {(case.job.variant, case.job.operation) for case in cases}
        assert found == {(variant, operation) for operation in family.operations}


def test_a_core_that_computes_wrongly_fails(tmp_path):
    (tmp_path / "flip").touch()
    report = examine(tmp_path, "--virtual", "--faults", tmp_path)
    assert not report["passed"]
    assert {each["right"] for each in report["bitstreams"][0]["known_answers"]} == {False}


def test_a_real_boards_clock_is_counted_and_a_slow_one_fails(image, plug_in):
    """The doctor is not told that this device is a simulator, whose clock all but stands still."""
    built = build(design.resolve("mlkem"))
    plug_in(built)
    report = examine(image, "--bitstream", built.bitstream)
    [failed] = [check for check in report["checks"] if check["result"] == "failed"]
    assert failed["name"] == "mlkem clock"
    assert 0 < report["measured"]["clock_hz"] < 1e6
    assert report["measured"]["link_bits_per_s"] == 10**9
    assert report["system"]["model"] == "Zynq Z2"


def test_the_clock_is_cycles_over_seconds(monkeypatch):
    now = [0.0]

    def cycles():
        now[0] += 1e-5
        return round(now[0] * 125e6)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + 3 * seconds))
    assert speeds.clock_hz(cycles) == pytest.approx(125e6)


def test_a_host_that_is_no_board_fails_before_anything_is_loaded(image, monkeypatch):
    shutil.rmtree(image / "sys")
    monkeypatch.delenv("XILINX_XRT")
    report = examine(image, "--bitstreams", image)
    failed = {check["name"] for check in report["checks"] if check["result"] == "failed"}
    assert failed == {"FPGA manager", "XRT"}
    assert (report["passed"], report["bitstreams"]) == (False, [])


def test_a_failure_is_in_the_report_and_in_the_exit_status():
    report = json.loads(doctor("--virtual", "--family", "rsa", "--json", status=1))
    assert "unknown family 'rsa'" in report["checks"][-1]["detail"]
    assert "HOST:PORT" in fails_to_start("doctor", "--sink", "7599", code=2)
    assert "can't write" in fails_to_start("doctor", "--report", "/dev/null/report", code=2)


def test_the_link_is_measured_by_what_the_sink_takes(monkeypatch):
    monkeypatch.setattr(speeds, "_SEND_S", 0.2)
    taken = []

    def discard():
        with sink.accept()[0] as link:
            while data := link.recv(1 << 20):
                taken.append(len(data))

    with socket.socket() as sink:
        sink.bind(("127.0.0.1", 0))
        with pytest.raises(AccelError, match="refused"):
            speeds.tcp_bits_per_s(*sink.getsockname())
        sink.listen()
        thread = threading.Thread(target=discard, daemon=True)
        thread.start()
        start = time.monotonic()
        rate = speeds.tcp_bits_per_s(*sink.getsockname())
        elapsed = time.monotonic() - start
        thread.join(WAIT_S)
    # What was still queued when the time ran out arrives too, but is not counted.
    assert 0 < rate * 0.2 <= 8 * sum(taken) <= rate * elapsed + 8 * (16 << 20)
