"""What a real board needs of its image, and the doors that the stock images leave open."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .. import doors
from ..doors import read as read
from ..limits import Limits


@dataclass(frozen=True)
class Check:
    name: str
    #: A failure keeps the board from serving. A warning does not.
    result: Literal["ok", "warning", "failed"]
    detail: str = ""


def _require(name: str, holds: object, advice: str) -> Check:
    return Check(name, "ok") if holds else Check(name, "failed", advice)


def _advise(name: str, holds: object, advice: str) -> Check:
    return Check(name, "ok") if holds else Check(name, "warning", advice)


def check_image(root: Path) -> Iterator[Check]:
    yield _require("root", os.geteuid() == 0, "pynq needs it: use sudo")
    manager = root / "sys/class/fpga_manager/fpga0"
    yield _require("FPGA manager", manager.exists(), "there is none; to simulate, give --virtual")
    profile = "source /etc/profile.d/pynq_venv.sh and xrt_setup.sh, as the installed command does"
    has_xrt = os.environ.get("XILINX_XRT") and shutil.which("xclbinutil")
    yield _require("XRT", has_xrt, f"XILINX_XRT or xclbinutil is missing: {profile}")
    has_zocl = any((root / "dev/dri").glob("renderD*"))
    yield _advise("XRT's driver", has_zocl, f"/dev/dri has no render node; on a Kria, {profile}")

    needed = Limits().dma_bytes
    total = re.search(r"^CmaTotal:\s*(\d+) kB", read(root / "proc/meminfo"), re.M)
    yield _advise(
        "DMA memory",
        total and int(total[1]) << 10 >= needed,
        f"the defaults take {needed >> 20} MiB: raise the kernel's cma=, or lower --cached-keys",
    )


def check_doors(root: Path) -> Iterator[Check]:
    image = doors.Image(root)
    for door in doors.DOORS:
        problem = door.problem(image)
        advice = f"{problem}. The agent's unit won't start until install.sh --close has closed it"
        yield _advise(door.name, not problem, advice)
    ssh = "; ".join(doors.ssh_advice(image))
    yield _advise("ssh", not ssh, ssh)
    yield _advise("time", _is_synchronised(), "NTP has not set it, so certificates may be refused")


def _is_synchronised() -> bool:
    command = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, timeout=30).stdout.strip() == b"yes"
    return False
