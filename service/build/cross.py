"""Builds kempool's wheel for a board's own ARM processor. Run it with .venv's Python."""

import argparse
import os
import subprocess
from pathlib import Path

from cross_tools import ROOT, TARGETS, Target, build_wheel, set_up
from kempool_backend import add_libraries, build_libraries


def build(target: Target, folder: Path, config: Path | None) -> Path:
    os.chdir(ROOT)
    set_up(target)
    options = ["--target", target.rust, *(["--config", str(config)] if config else [])]
    libraries = build_libraries(options)
    wheel = build_wheel(folder, options)
    add_libraries(wheel, libraries)
    return wheel


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS, help="armv7: PYNQ-Z2; aarch64: KV260")
    parser.add_argument("--out", type=absolute, default="dist", help="default: %(default)s")
    parser.add_argument("--config", type=absolute, help="a file of further settings for cargo")
    arguments = parser.parse_args()
    try:
        print(build(TARGETS[arguments.target], arguments.out, arguments.config))
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{error.cmd[0]} failed") from None


if __name__ == "__main__":
    main()
