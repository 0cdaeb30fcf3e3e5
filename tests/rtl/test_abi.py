"""The ABI's generator, and the Python view that it writes."""

import shutil
import subprocess
import sys

import pytest

from harness.sources import ROOT
from kempool_accel.abi import Completion, Descriptor, RingEntry, Status, checksum


def generate(root, *flags):
    command = [sys.executable, ROOT / "rtl/abi/generate.py", "--root", root, *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "rtl", tmp_path / "rtl")
    assert generate(tmp_path).returncode == 0
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_generated_files_are_current():
    done = generate(ROOT, "--check")
    assert done.returncode == 0, done.stderr


def test_check_names_every_stale_view_and_writes_nothing(copy):
    edit(copy / "rtl/abi/abi.toml", "code = 19", "code = 20")
    for _ in range(2):
        done = generate(copy, "--check")
        assert done.returncode == 1
        for view in "abi_pkg.sv", "abi.py", "generated.rs", "abi.md":
            assert f"/{view} is stale" in done.stderr


def test_a_new_family_reaches_every_view(copy):
    table = (copy / "rtl/mlkem/family.toml").read_text()
    table = table.replace('name = "mlkem"', 'name = "new-family"').replace("id = 1", "id = 200")
    (copy / "rtl/new").mkdir()
    (copy / "rtl/new/family.toml").write_text(table, "utf-8-sig", newline="\r\n")
    assert generate(copy).returncode == 0
    assert "OpEncap = 8'd3" in (copy / "rtl/new/new_family_abi_pkg.sv").read_text()
    assert "pub mod new_family" in (copy / "service/crates/abi/src/generated.rs").read_text()
    assert '"new-family": ' in (copy / "accel/src/kempool_accel/abi.py").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("abi/abi.toml", "offset = 0x04", "offset = 0x64", "register offset 100 is used twice"),
        ("abi/abi.toml", "offset = 0x04", "offset = 0x05", "register offset 5 is not in"),
        ("abi/abi.toml", "code = 19", "code = 1", "status code 1 is used twice"),
        ("abi/abi.toml", '"op", bits = 8', '"op", bits = 7', "descriptor.op is not an aligned"),
        ("mlkem/family.toml", "code = 2", "code = 1", "operation code 1 is used twice"),
        ("mlkem/family.toml", "id = 1", "ID = 1", "the key 'id' is missing"),
        ("mlkem/family.toml", "id = 1", "id = 1\njob_cycles = 0", "job_cycles 0 is not in"),
        ("mceliece/family.toml", "builds.mceliece348864]", "builds.a]", "a must be both a variant"),
        (
            "mceliece/family.toml",
            "[builds.mceliece348864]",
            "[builds.mceliece348864]\npresets.fast = {}",
            "the build mceliece348864 has an unknown key or preset, fast",
        ),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(copy, file, old, new, message):
    edit(copy / "rtl" / file, old, new)
    done = generate(copy)
    assert done.returncode == 2
    assert f"{file}: {message}" in done.stderr


def test_version_2_layout():
    assert RingEntry(*range(1, 8)).pack().hex(" ", 8) == (
        "0100000000000000 0200000000000000 0300000004000000 0500000006000000 "
        "0700000000000000 0000000000000000 0000000000000000 0000000000000000"
    )
    assert Descriptor(*range(1, 11)).pack().hex(" ", 8) == (
        "0100000002030400 0500000006000000 0700000008000000 090000000a000000"
    )
    summed = Descriptor(*range(1, 11), sum_input=11)
    assert summed.pack()[:12].hex(" ", -8) == "010000000203040b 05000000"
    assert Descriptor.unpack(summed.pack()) == summed
    assert Completion(*range(1, 6)).pack().hex(" ", 8) == "0100000002030000 0400000005000000"
    assert Completion.unpack(bytes(16)).status == Status.PENDING


def test_checksum_is_crc32_bound_to_tag_and_position():
    assert checksum(0, b"123456789") == 0xCBF43926
    a, b = b"a" * 8, b"b" * 8
    assert len({checksum(1, a + b), checksum(2, a + b), checksum(1, b + a)}) == 3
