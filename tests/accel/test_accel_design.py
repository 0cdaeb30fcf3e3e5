"""Family tables, presets and overrides."""

import argparse
import shutil
from pathlib import Path

import pytest

from accel_support import ECHO
from kempool_accel import design
from kempool_accel.errors import DesignError


def test_parameters_go_to_the_top_level_or_the_core():
    circuit = design.resolve(ECHO, "time", {"ThinkCycles": 9, "Variants": 2}).circuit(2**63)
    assert circuit.parameters == {"Cores": 8, "Variants": 2, "Family": 255, "BuildHash": 2**63}
    assert circuit.defines == {
        "KEMPOOL_CORE": "echo_core",
        "KEMPOOL_CORE_PARAMS": ".ThinkCycles(9)",
    }


def test_a_source_that_shell_and_family_share_is_read_once():
    paths = [source.path for source in design.resolve("MLKEM").sources]
    assert len(paths) == len(set(paths))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kyber"], "unknown family 'kyber'; there are: .*mlkem"),
        (["missing/family.toml"], "can't read missing/family.toml"),
        ([ECHO, "huge"], "no preset 'huge'; it has area, balanced, time"),
        ([ECHO, "area", {"cores": 2}], "no parameter 'cores'; it has Cores, Variants, ThinkCycles"),
        ([ECHO, "area", {"Cores": 0}], "Cores must be at least 1"),
        ([ECHO, "area", {"ThinkCycles": -1}], "whole number"),
        ([ECHO, "area", {"Variants": 4}], "part of the mask 0x3"),
        (["mceliece"], "a bitstream for each variant; give --variant one of mceliece348864, "),
        ([ECHO, "area", {}, ECHO.parent], "--rtl"),
    ],
)
def test_slips_are_named(arguments, message):
    with pytest.raises(DesignError, match=message):
        design.resolve(*arguments)


def test_a_build_is_laid_over_the_preset(tmp_path):
    table = tmp_path / "family.toml"
    table.write_text(
        f"job_cycles = 77\n{ECHO.read_text()}"
        "[builds.plain]\n"
        "[builds.plus-one]\n"
        "parameters = { Cores = 2, ThinkCycles = 5, WipeCycles = 6 }\n"
        "presets.time = { ThinkCycles = 7 }\n"
    )
    assert design.builds(table) == ["plain", "plus-one"]
    assert design.resolve(table, variant="plain").parameters == {"Cores": 3, "Variants": 1}
    expected = {"Cores": 2, "Variants": 2, "ThinkCycles": 5, "WipeCycles": 6}
    assert design.resolve(table, variant="plus-one").parameters == expected
    chosen = design.resolve(table, "time", {"WipeCycles": 8}, variant="Plus-One")
    assert chosen.parameters == expected | {"ThinkCycles": 7, "WipeCycles": 8}
    assert (chosen.variant, chosen.job_cycles) == ("plus-one", 77)
    with pytest.raises(DesignError, match=r"no variant 'minus'; .* plain, plus-one"):
        design.resolve(table, variant="minus")
    with pytest.raises(DesignError, match="part of the mask 0x1"):
        design.resolve(table, overrides={"Variants": 3}, variant="plain")


def test_a_core_gets_its_variant_only_if_it_declares_one():
    parameters = design.resolve("mceliece", variant="mceliece460896").parameters
    assert [parameters[name] for name in ("Variant", "Variants", "T")] == [2, 1 << 2, 96]
    assert design.resolve(ECHO, variant="plus-one").parameters == {"Cores": 3, "Variants": 2}


def test_a_hyphen_in_a_name_is_an_underscore_in_its_folder(tmp_path):
    rtl = shutil.copytree(design.RTL, tmp_path / "rtl")
    (rtl / "two_words").mkdir()
    table = (rtl / "mlkem/family.toml").read_text().replace('"mlkem"', '"two-words"')
    (rtl / "two_words/family.toml").write_text(table)
    for name in "two-words", "Two_Words":
        assert design.resolve(name, rtl=rtl).family == "two-words"


def test_options_reach_the_designs_that_they_name(tmp_path):
    core = tmp_path / "echo_core.sv"
    core.write_text("module echo_core #(parameter Decoder = 0, parameter A = 0); endmodule")
    table = tmp_path / "family.toml"
    table.write_text(ECHO.read_text().replace("../tests/rtl/echo/echo_core.sv", str(core)))
    parser = argparse.ArgumentParser()
    design.add_arguments(parser)
    args = parser.parse_args(["--decoder=Patterson", "--param=Cores=5", "--param=ECHO.A=9"])
    first = design.from_arguments(args).parameters
    assert first["Cores"] == 5
    assert not {"Decoder", "A"} & first.keys()
    other = design.other_from_arguments(args, table, None).parameters
    assert other == {"Cores": 3, "Variants": 3, "Decoder": 1, "A": 9}


def test_tables_as_people_save_them(tmp_path):
    table = tmp_path / "family.toml"
    table.write_bytes(b"\xef\xbb\xbf" + ECHO.read_bytes().replace(b"\n", b"\r\n"))
    assert design.resolve(table) == design.resolve(ECHO)
    for text, message in [("name = ", "not valid TOML"), ("id = 1", "lacks the key 'presets'")]:
        table.write_text(text)
        with pytest.raises(DesignError, match=message):
            design.resolve(table)


def test_param_takes_only_a_name_and_a_number():
    parser = argparse.ArgumentParser(exit_on_error=False)
    design.add_arguments(parser)
    assert parser.parse_args(["--param=A=12", "--param=b_2=0xF"]).param == [("A", 12), ("b_2", 15)]
    for text in ("A", "A=", "=1", "A=one", "A=1.5", "A=-1", "A=01", "A=1 B=2"):
        with pytest.raises(argparse.ArgumentError, match="NAME=WHOLE_NUMBER"):
            parser.parse_args([f"--param={text}"])


def test_a_licence_line_changes_no_digest_and_any_other_line_does():
    def digest(text):
        return design.Circuit("a", (design.Source(Path("a.sv"), text),), {}, {}).digest()

    code, licence = b"module a;\nendmodule\n", b"// SPDX-License-Identifier: Apache-2.0\n"
    assert digest(licence + code) == digest(code)
    assert digest(licence + b"// A remark.\n" + code) != digest(code) != digest(code + licence)
