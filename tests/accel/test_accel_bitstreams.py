"""A real board's folder of bitstreams, and their manifests."""

import hashlib
import json

import pytest

from agent_support import Agent, fails_to_start, pb
from kempool_accel import abi
from kempool_accel.bitstreams import from_file, from_folder
from kempool_accel.errors import DesignError, HardwareError

EMPTY = dict.fromkeys(["bit_sha256", "hwh_sha256"], hashlib.sha256().hexdigest().upper())
MLKEM = EMPTY | {"family": "mlkem", "variants": list(abi.FAMILIES["mlkem"].variants)}
MCELIECE = EMPTY | {
    "family": "mceliece",
    "variants": ["mceliece6960119"],
    "parameters": {"Requests": 64},
}


def put(folder, name, manifest):
    for suffix in ".bit", ".hwh":
        (folder / f"{name}{suffix}").touch()
    text = manifest if isinstance(manifest, str) else json.dumps(manifest, indent=1)
    (folder / f"{name}.json").write_text(text, "utf-8-sig", newline="\r\n")
    return folder / f"{name}.bit"


def test_a_manifest_describes_its_bitstream(tmp_path):
    path = put(tmp_path, "x", MCELIECE | {"family": "McEliece", "build_hash": "00000000000000Ff"})
    bitstream = from_file(path)
    it = bitstream.description
    assert (str(it), it.family_id, it.variants) == ("mceliece mceliece6960119", 2, 1 << 4)
    assert (it.parameters, it.stages) == ({"Requests": 64}, abi.FAMILIES["mceliece"].stages)
    assert bitstream.prepare(None).build_hash == 255


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("{", "Expecting"),
        ([], "expected a JSON object"),
        ({}, "family must be one of mlkem"),
        (MLKEM | {"Family": "mlkem"}, "unknown key 'Family'"),
        (MLKEM | {"variants": "all"}, "variants must be a list"),
        (MLKEM | {"variants": []}, "variants must list some of"),
        (MLKEM | {"variants": [[3]]}, "variants must list some of"),
        (MLKEM | {"parameters": {"A": -1}}, "parameters must be whole numbers"),
        (MLKEM | {"build_hash": "12"}, "build_hash must be 16 hex digits"),
        (MLKEM | {"hwh_sha256": ""}, "hwh_sha256 must be 64 hex digits"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(tmp_path, manifest, message):
    with pytest.raises(DesignError, match=rf"x\.json: {message}"):
        from_file(put(tmp_path, "x", manifest))


@pytest.mark.parametrize("suffix", [".bit", ".hwh"])
def test_a_file_that_changes_after_the_listing_is_noticed(tmp_path, suffix):
    path = put(tmp_path, "x", MLKEM)
    image = from_file(path).prepare(None)
    image.check_files()
    path.with_suffix(suffix).write_text("another design")
    with pytest.raises(HardwareError, match=f"x{suffix} is not the file that its manifest names"):
        image.check_files()


def test_a_folder_must_be_whole_and_unambiguous(tmp_path):
    put(tmp_path, "a", MLKEM)
    put(tmp_path, "b", MLKEM | {"variants": MLKEM["variants"][:1]})
    with pytest.raises(DesignError, match=r"a\.bit and .*b\.bit serve the same variant"):
        from_folder(tmp_path)
    (tmp_path / "b.json").unlink()
    with pytest.raises(DesignError, match=r"b\.json is missing"):
        from_folder(tmp_path)


@pytest.mark.parametrize(
    ("options", "first"), [([], "mlkem"), (["--variant=MCELIECE6960119"], "mceliece")]
)
def test_an_agent_offers_its_folder(tmp_path, options, first):
    put(tmp_path, "a", MCELIECE)
    put(tmp_path, "b", MLKEM)
    with Agent("--bitstreams", tmp_path, *options) as agent:
        status = next(agent.watch())
    assert (status.kind, status.build.family) == (pb.KIND_FPGA, first)
    assert [(it.family_id, it.variants) for it in status.loadable] == [(2, 1 << 4), (1, 0b11100)]


def test_the_first_bitstream_must_be_in_the_folder(tmp_path):
    put(tmp_path, "a", MCELIECE)
    options = ["--listen=127.0.0.1:0", "--bitstreams", tmp_path, "--family=mlkem"]
    assert "has mceliece mceliece6960119" in fails_to_start(*options, code=2)
