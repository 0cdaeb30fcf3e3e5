"""Loads through pynq's own code for real boards, over mocks of the FPGA manager and of XRT."""

import asyncio
import os
import re
import struct
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pynq
import pytest
from pynq.pl_server import embedded_device, global_state, xrt_device

from kempool_accel import overlay
from kempool_accel.errors import HardwareError

REPO = Path(__file__).parents[2]
HWH = (REPO / "accel/src/kempool_accel/virtual/board.hwh").read_text()
UNIT = (REPO / "deploy/board/kempool-agent.service").read_text()
PYNQS_FOLDER = "usr/pynq/pl_server"
MANAGER = "sys/class/fpga_manager/fpga0"


class Board:
    """A board's files under `root`, where all but /run and /sys stands for the SD card."""

    def __init__(self, root):
        self.root = root
        #: What the FPGA was last configured with, and the first divisor of its clock.
        self.logic = self.divisor = None

    def path(self, name):
        """Moves a path of the board's system under the root."""
        path = Path(name)
        return path if path.is_relative_to(self.root) else self.root / str(name).lstrip("/")

    def build(self, name, logic, divisor=5):
        """Writes a .bit and its .hwh. Each byte of `logic` is a word, so byte order is moot."""
        data = bytes(byte for byte in logic for _ in range(4))
        bitstream = self.root / f"opt/{name}.bit"
        bitstream.write_bytes(b"\0\0\0\1e" + struct.pack(">i", len(data)) + data)
        hwh = HWH.replace('DIVISOR0" VALUE="5"', f'DIVISOR0" VALUE="{divisor}"', 1)
        bitstream.with_suffix(".hwh").write_text(hwh)
        return bitstream

    def set_clock(self, index, divisor=None, *_others):
        if index == 0:
            self.divisor = divisor

    def configure(self, *_xclbin):
        """Reads the firmware as the kernel does. pynq calls XRT just after it names the file."""
        name = (self.root / MANAGER / "firmware").read_text()
        self.logic = (self.root / "lib/firmware" / name).read_bytes()[::4]
        return 0

    def writes_to_card(self, action):
        """The files and folders that an action changes."""
        in_ram = self.root / "run", self.root / "sys"

        def on_card():
            paths = [self.root, *self.root.rglob("*")]
            return [path for path in paths if not any(map(path.is_relative_to, in_ram))]

        for path in on_card():
            os.utime(path, (0, 0), follow_symlinks=False)
        action()
        return {str(path.relative_to(self.root)) for path in on_card() if path.lstat().st_mtime}


def mock_xrt(board, monkeypatch):
    """pynq 3.1 uses XRT's Python module, and 3.0 its C library."""
    xrt = mock.MagicMock()
    xrt.device().get_info.return_value = "edge"
    xrt.device().load_xclbin = xrt.xclLoadXclBin = board.configure
    xrt.xclDeviceInfo2().mName = b"edge"
    xrt.xclLockDevice.return_value = 0
    for name in ("pyxrt", "xrt"):
        monkeypatch.setattr(xrt_device, name, xrt, raising=False)
    (board.root / "usr/default.xclbin").write_bytes(embedded_device.DEFAULT_XCLBIN)
    tool = board.root / "usr/xclbinutil"
    tool.write_text('#!/bin/sh\ncp "$(dirname "$0")/default.xclbin" t.xclbin\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=os.pathsep)


def move_files(board, monkeypatch):
    """The working and temporary folders are the ones that the agent's unit gives it."""
    working = board.path(re.search(r"(?m)^WorkingDirectory=(.*)", UNIT)[1])
    temporary = board.path(re.search(r"(?m)^Environment=TMPDIR=(.*)", UNIT)[1])
    for folder in (working, temporary):
        folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(working)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for name in ("FIRMWARE_LINK", "FIRMWARE_IN_RAM"):
        monkeypatch.setattr(overlay, name, board.path(getattr(overlay, name)))
    for name in ("BS_FPGA_MAN", "BS_FPGA_MAN_FLAGS"):
        path = board.path(getattr(embedded_device.EmbeddedDevice, name))
        monkeypatch.setattr(embedded_device.EmbeddedDevice, name, str(path))
    monkeypatch.setattr(embedded_device, "Path", board.path)
    monkeypatch.setattr(embedded_device, "__file__", str(board.root / PYNQS_FOLDER / "x.py"))
    monkeypatch.setattr(global_state, "STATE_DIR", str(board.root / PYNQS_FOLDER))
    monkeypatch.setattr(
        global_state, "open", lambda name, mode: board.path(name).open(mode), raising=False
    )


@pytest.fixture
def board(tmp_path, monkeypatch):
    board = Board(tmp_path)
    for folder in (MANAGER, PYNQS_FOLDER, "lib/firmware", "opt", "run"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / MANAGER / "state").write_text("operating\n")
    (tmp_path / MANAGER / "flags").write_text("0\n")
    mock_xrt(board, monkeypatch)
    move_files(board, monkeypatch)
    monkeypatch.setattr(pynq.overlay, "Clocks", mock.Mock(set_pl_clk=board.set_clock))
    with mock.patch.object(asyncio, "get_event_loop"):
        device = embedded_device.EmbeddedDevice()
    device.mmap = lambda _address, length: np.zeros(length // 4, np.uint32)
    monkeypatch.setattr(pynq.Device, "_active_device", device, raising=False)
    return board


def test_the_logic_is_configured_and_its_registers_are_mapped(board):
    for logic in (b"first", b"second"):
        mmio = overlay.load(board.build(logic.decode(), logic))
        assert (board.logic, mmio.base_addr) == (logic, 0x43C0_0000)
    assert pynq.Device.active_device.default_memory.base_address == 0


@pytest.mark.parametrize("logic", [b"new", b"old"], ids=["rebuilt", "only the .hwh changed"])
def test_a_rebuild_under_the_same_name_gets_its_own_clock(board, logic):
    pynq.Overlay(str(board.build("mlkem", b"old", divisor=5)))
    overlay.load(board.build("mlkem", logic, divisor=4))
    assert (board.logic, board.divisor) == (logic, 4)


def test_the_last_bitstream_may_have_been_deleted(board):
    base = board.build("base", b"base")
    pynq.Overlay(str(base))
    base.unlink()
    overlay.load(board.build("mlkem", b"ours"))
    assert board.logic == b"ours"
    assert not list((board.root / PYNQS_FOLDER).iterdir())


def test_a_state_file_cut_short_by_a_power_cut_is_no_obstacle(board):
    bitstream = board.build("mlkem", b"ours")
    pynq.Overlay(str(bitstream))
    [state] = (board.root / PYNQS_FOLDER).glob("*.json")
    state.write_text("")
    board.logic = None
    overlay.load(bitstream)
    assert board.logic == b"ours"


def test_only_the_first_load_writes_to_the_card_and_only_a_link(board):
    first, second = board.build("mlkem", b"first"), board.build("ldpc", b"second")
    written = board.writes_to_card(lambda: overlay.load(first))
    assert written == {"lib/firmware", "lib/firmware/kempool-overlay.bin"}
    assert board.writes_to_card(lambda: [overlay.load(each) for each in (second, first)]) == set()
    assert not overlay.FIRMWARE_IN_RAM.exists()


def test_bad_files_get_a_clear_error(board):
    bitstream = board.build("mlkem", b"ours")
    hwh = bitstream.with_suffix(".hwh")
    hwh.write_text(HWH.replace("kempool:user:kempool_top", "other:user:top"))
    with pytest.raises(HardwareError, match="must hold one kempool block, not 0"):
        overlay.load(bitstream)
    bitstream.write_bytes(bitstream.read_bytes()[:-1])
    with pytest.raises(HardwareError, match=r"pynq can't load .*Invalid length"):
        overlay.load(bitstream)
    hwh.unlink()
    with pytest.raises(HardwareError, match=r"mlkem\.hwh is missing"):
        overlay.load(bitstream)
