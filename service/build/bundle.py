"""Writes the one file that installs the agent on a board. `make bundle` runs this."""

import argparse
import gzip
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from cross_tools import ROOT, TARGETS, build_wheel, set_up

BOARDS = {"pynq-z2": TARGETS["armv7"], "kv260": TARGETS["aarch64"]}
#: The start of 1980. tar warns of a time in the future, and a board's clock may be years behind.
_TIME = 315_532_800


def _as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Leaves nothing of the builder's account, clock or umask."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mtime = _TIME
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def bundle(board: str, out: Path) -> Path:
    os.chdir(ROOT / "accel")
    set_up(BOARDS[board])
    archive = out / f"kempool-agent-{board}.tar.gz"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as work:
        folder, staged = Path(work, f"kempool-agent-{board}"), Path(work, archive.name)
        shutil.copytree(ROOT / "deploy/board", folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "LICENSE", folder)
        build_wheel(folder, ["--target", BOARDS[board].rust])
        with (
            gzip.GzipFile(staged, "wb", mtime=_TIME) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            tar.add(folder, folder.name, filter=_as_roots)
        return staged.replace(archive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("board", metavar="BOARD", help=f"{' or '.join(BOARDS)}, in any letter case")
    board = parser.parse_args().board
    if board.lower() not in BOARDS:
        problem = f"there is no bundle for {board!r}" if board else "name the board"
        commands = " or ".join(f"`make bundle BOARD={name}`" for name in BOARDS)
        raise SystemExit(f"error: {problem}: run {commands}")
    print(bundle(board.lower(), ROOT / "dist"))


if __name__ == "__main__":
    main()
