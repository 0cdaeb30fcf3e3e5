"""Each family's file list and FuseSoC file, used as another project would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kyber_py.ml_kem import ML_KEM_512, ML_KEM_768, ML_KEM_1024

from harness.sources import ROOT
from harness.words import to_bytes
from kempool_accel import abi, design
from kempool_accel.toolchain import tool

FAMILIES = [path.parent.name for path in design.families().values()]
ANSWERS = ROOT / "rtl/mlkem/known_answers.hex"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_file_list_is_whole_and_has_nothing_of_the_shell(family, tmp_path):
    listing = ROOT / "rtl" / family / "files.f"
    command = [tool("verilator"), "--lint-only", "-Wall", "-Wno-UNUSEDPARAM", "--quiet"]
    command += ["-F", listing, "--top-module", f"{family}_axis"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "shell/" not in listing.read_text()


@pytest.fixture(scope="module")
def fusesoc(tmp_path_factory):
    """Runs in an empty project, whose library is a copy of rtl/ alone."""
    project = tmp_path_factory.mktemp("project")
    library = shutil.copytree(ROOT / "rtl", tmp_path_factory.mktemp("library") / "kempool")
    homes = {f"XDG_{kind}_HOME": str(project / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    folders = [Path(sys.executable).parent, tool("verilator").parent, os.environ["PATH"]]
    environment = os.environ | homes | {"PATH": os.pathsep.join(map(str, folders))}

    def run(*arguments):
        return subprocess.run(
            ["fusesoc", *arguments],
            cwd=project,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    assert run("library", "add", "kempool", library).returncode == 0
    return run


def test_fusesoc_simulates_ml_kem_against_known_answers(fusesoc, tmp_path):
    simulate = "run", "--target=sim", "kempool:kem:mlkem"
    done = fusesoc(*simulate)
    assert done.returncode == 0, done.stdout
    assert "PASS: 10 jobs" in done.stdout

    (wrong := tmp_path / "wrong.hex").write_text(
        re.sub(r"(?m)^2(.)", lambda at: f"2{int(at[1], 16) ^ 1:x}", ANSWERS.read_text(), count=1)
    )
    done = fusesoc(*simulate, f"--answers={wrong}")
    assert done.returncode != 0
    assert "FAIL: job 1 gave" in done.stdout


def test_fusesoc_lists_every_family_and_passes_parameters_on(fusesoc):
    assert sorted(re.findall(r"kempool:kem:(\w+)", fusesoc("core", "list").stdout)) == FAMILIES
    lint = "run", "--target=lint", "kempool:kem:newhope"
    assert fusesoc(*lint, "--Butterflies=4").returncode == 0
    assert "Butterflies must be 4, 8 or 16" in fusesoc(*lint, "--Butterflies=2").stdout


def test_the_known_answers_are_kyber_pys_too():
    packets, words = [], []
    for word in re.sub(r"//.*", "", ANSWERS.read_text()).split():
        words.append(int(word[1:], 16))
        if word[0] in "13":
            packets.append(to_bytes(words))
            words = []
    operations = {code: name for name, code in abi.FAMILIES["mlkem"].operations.items()}
    seen = set()
    for request, response in zip(packets[::2], packets[1::2], strict=True):
        operation, data = operations[request[0]], request[8:]
        kem = {2: ML_KEM_512, 3: ML_KEM_768, 4: ML_KEM_1024}[request[1]]
        if operation == "keygen":
            output, _ = kem._keygen_internal(data[:32], data[32:])
        elif operation == "encap":
            output = b"".join(reversed(kem._encaps_internal(data[:-32], data[-32:])))
        else:
            size = 768 * kem.k + 96
            output = kem.decaps(data[-size:], data[:-size])
        assert response == output + to_bytes([abi.Status.OK])
        seen.add((operation, kem.k))
    assert len(seen) == 9
