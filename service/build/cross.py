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


def check(target: Target) -> None:
    """Checks the types of the wheel's Rust code, which is far quicker than building it."""
    os.chdir(ROOT)
    set_up(target)
    packages = [f"--package=kempool-{name}" for name in ("python", "provider", "accel")]
    command = ["cargo", "check", "--quiet", "--locked", "--target", target.rust, *packages]
    subprocess.run(command, check=True)


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS, help="armv7: PYNQ-Z2; aarch64: KV260")
    parser.add_argument("--out", type=absolute, default="dist", help="default: %(default)s")
    parser.add_argument("--config", type=absolute, help="a file of further settings for cargo")
    parser.add_argument("--check", action="store_true", help="only check that the code compiles")
    arguments = parser.parse_args()
    try:
        if arguments.check:
            check(TARGETS[arguments.target])
        else:
            print(build(TARGETS[arguments.target], arguments.out, arguments.config))
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{error.cmd[0]} failed") from None


if __name__ == "__main__":
    main()
