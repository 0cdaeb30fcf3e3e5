"""The cache, the tools and the environments."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kempool_accel
from accel_support import REPO
from kempool_accel import cache, toolchain
from kempool_accel.errors import ToolError


def quiet(_done, _message):
    pass


def test_this_environment_runs_this_copy_on_the_boards_python():
    assert Path(kempool_accel.__file__).resolve().is_relative_to(REPO)
    assert sys.version_info[:2] == (3, 10)


def test_a_digest_minds_boundaries():
    assert len({cache.digest("ab", "c"), cache.digest("a", "bc"), cache.digest("c", "ab")}) == 3


def test_concurrent_first_use_builds_once(empty_cache):
    builds, waiters = [], threading.Semaphore(0)

    def build(space):
        builds.append(space.path)
        assert all(waiters.acquire(timeout=60) for _ in range(3))
        (space.path / "made").touch()

    def use(_):
        return (cache.entry("kind", "name", build, lambda *_: waiters.release()) / "made").exists()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(4)))
    assert builds == [empty_cache / "kind/name"]


def test_a_killed_build_is_started_afresh(empty_cache):
    code = (
        "import os; from kempool_accel import cache\n"
        "def build(space): (space.path / 'half').touch(); os.kill(os.getpid(), 9)\n"
        "cache.entry('kind', 'name', build, print)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert (empty_cache / "kind/name/half").exists()
    path = cache.entry("kind", "name", lambda space: (space.path / "whole").touch(), quiet)
    assert [file.name for file in path.glob("[!.]*")] == ["whole"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "-c", "echo the cause >&2; exit 3"], "stirring failed:\nthe cause"),
        (["no-such-program"], "stirring failed: can't run no-such-program"),
    ],
)
def test_a_failed_build_gives_the_cause_and_is_not_kept(empty_cache, command, message):
    for _ in range(2):
        with pytest.raises(ToolError, match=message):
            cache.entry("kind", "name", lambda space: space.run("stirring", command), quiet)


def test_a_program_has_a_time_limit(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "TIME_LIMIT_S", 0.05)
    with pytest.raises(ToolError, match="napping was killed"):
        cache.entry("kind", "name", lambda space: space.run("napping", ["sleep", "600"]), quiet)


def test_an_unusable_cache_says_how_to_choose_another(empty_cache):
    empty_cache.write_text("a file")
    with pytest.raises(ToolError, match="Set KEMPOOL_CACHE_DIR"):
        cache.entry("kind", "name", print, quiet)


@pytest.mark.parametrize(
    ("says", "preferred"),
    [
        ("echo Verilator 5.052 2026-09-05", True),
        ("echo Verilator 6.000", False),
        ("echo Verilator 5.006 2023-01-22", False),
        ("echo Verilator rev", False),
        ("exit 1", False),
    ],
)
def test_a_verilator_on_path_is_used_if_its_version_is_tested(
    tmp_path, monkeypatch, says, preferred
):
    program = tmp_path / "verilator"
    program.write_text(f"#!/bin/sh\n{says}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert (toolchain.tool("verilator") == program) == preferred


def test_our_verilator_needs_no_perl_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert toolchain.ask([toolchain.tool("verilator"), "--version"]).startswith("Verilator 5.052")


def test_a_missing_compiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(ToolError, match=r"install g\+\+ or clang\+\+, or set CXX"):
        toolchain.cxx()


@pytest.mark.full
def test_each_copy_gets_an_environment_that_runs_its_own_sources(tmp_path):
    def bootstrap(name):
        copy = shutil.copytree(REPO / "accel", tmp_path / name / "accel")
        prefix = subprocess.check_output([sys.executable, copy / "bootstrap.py"], text=True).strip()
        where = "import kempool_accel; print(kempool_accel.__file__)"
        assert toolchain.ask([Path(prefix, "bin/python"), "-c", where]).startswith(str(copy))
        assert "--virtual" in toolchain.ask([Path(prefix, "bin/kempool-agent"), "--help"])
        return Path(prefix)

    first, second = bootstrap("one copy"), bootstrap("another")
    shutil.rmtree(tmp_path / "one copy")
    third = bootstrap("a third")
    assert [prefix.exists() for prefix in (first, second, third)] == [False, True, True]
    for prefix in (second, third):
        cache.discard(prefix)
