"""The code compiles for a board, and a cross-build names what it lacks before it starts."""

import sys

import pytest

from testkit.serving import ROOT, run


def test_the_server_and_the_agent_compile_for_a_32_bit_arm():
    run(ROOT / "service/build/cross.py", "armv7", "--check", program=sys.executable)


def test_what_is_missing_of_rust_is_added_or_named(tmp_path):
    def complaint():
        command = [ROOT / "service/build/cross.py", "armv7", "--out", tmp_path / "dist"]
        return run(*command, program=sys.executable, env={"PATH": str(tmp_path)}, status=1).stderr

    def add_program(name, line):
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)

    assert "rustc is not on PATH" in complaint()
    add_program("rustc", f"echo {tmp_path}/lib")
    assert "armv7-unknown-linux-gnueabihf, and rustup is not on PATH" in complaint()
    add_program("rustup", "exit 1")
    assert "this failed: rustup target add armv7-unknown-linux-gnueabihf" in complaint()


@pytest.mark.parametrize(
    ("board", "problem"), [("", "name the board"), ("ZCU104", "there is no bundle for 'ZCU104'")]
)
def test_a_missing_or_unknown_board_is_named(board, problem):
    make = ["--silent", "--no-print-directory", "bundle"]
    complaint = run(*make, program="make", cwd=ROOT, env={"BOARD": board}, status=2).stderr
    assert f"{problem}: run `make bundle BOARD=pynq-z2` or `make bundle BOARD=kv260`" in complaint
