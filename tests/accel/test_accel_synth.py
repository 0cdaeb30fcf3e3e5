"""The synthesis flow, and that the presets keep to their limits."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from accel_support import ECHO
from kempool_accel import design
from kempool_accel.errors import ToolError
from kempool_accel.synth import devices, slices, synthesise, yosys
from kempool_accel.synth.devices import Resources
from kempool_accel.synth.slices import ControlSet
from limits_support import hold_to_the_limits

SAMPLE = Path(__file__).with_name("synth_sample.sv")


def synth(*arguments):
    command = [sys.executable, "-m", "kempool_accel.synth", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_one_module_and_then_its_cached_result():
    result = json.loads(synth("--top", "synth_sample", SAMPLE, "--json").stdout)
    # 32 XORs, three RAM32Ms of four LUTs each, a shift register and an inverter.
    assert (result["lut"], result["bram36"], result["uram"], result["dsp"]) == (46, 0.5, 0, 1)
    assert result["logic_delay_ns"] > result["limits"]["logic_delay_ns"] == 5
    assert (result["device"], result["fits"], result["meets_timing"]) == ("xc7z020", True, False)
    assert result["critical_path"] == {"from": "block_q.0.0", "to": "a DSP48E1 near read_q"}

    # A high address bit goes to the block RAM, and to three read ports of each RAM32M.
    assert [(net["name"], net["loads"]) for net in result["fan_out"][:2]] == [
        ("address_i", 10),
        ("write_i", 6),
    ]

    again = synth("--top", "synth_sample", SAMPLE)
    assert "OVER" in again.stdout
    assert not again.stderr


def wiring_sample(**parameters):
    source = design.Source.read(SAMPLE.with_name("wiring_sample.sv"))
    return synthesise(design.Circuit("wiring_sample", (source,), parameters, {}), "xc7z020")


def test_slices_follow_control_sets_and_a_late_enable_is_ranked_first():
    result = wiring_sample().as_json()
    # Nine bits with an enable of their own take two slices, and the wide register eight bits each.
    assert (result["ff"], result["control_sets"], result["slices"]) == (602, 11, 10 * 2 + 512 // 8)
    assert (result["logic_fan_out"], result["fits"], result["exceeds"]) == (512, True, [])
    late = result["late_nets"][0]
    assert (late["loads"], late["levels"], late["pin"], late["feeds"]) == (512, 2, "CE", "wide_o")
    assert late["name"] == "logic after conditions_i"


def test_one_pin_too_many_does_not_fit_but_only_if_logic_drives_it():
    report = wiring_sample(Wide=513, Banks=600)
    assert report.wiring.busiest[0][:2] == ("data_i", 600)
    assert (report.figures["logic_fan_out"], report.exceeds) == (513, ["logic_fan_out"])
    assert not report.fits


@pytest.mark.parametrize(
    ("architecture", "luts", "sets", "expected"),
    [
        # Each site holds a LUT, the flip-flop behind it and one more through its bypass.
        ("xc7", 400, [(0, 400, 400)], 100),
        ("xc7", 400, [(0, 400, 408)], 101),
        # Those of another control set can't use the bypass.
        ("xc7", 400, [(0, 400, 0), (0, 0, 400)], 150),
        # Other logic fills the sites that small sets leave.
        ("xc7", 10, [(0, 1, 0)] * 10, 10),
        ("xc7", 40, [(0, 1, 0)] * 10, 10),
        ("xc7", 41, [(0, 1, 0)] * 10, 11),
        # A key generator's 24 held columns beside its LUTs: L + H / 2 sites.
        ("xc7", 41_553, [(0, 0, 1547)] * 24, 15_033),
        ("xcup", 80, [(0, 0, 160)], 10),
        ("xcup", 0, [(0, 1, 0)] * 8, 2),
        ("xcup", 0, [(reset, 1, 0) for reset in range(8)], 4),
    ],
)
def test_the_rules_of_a_slice(architecture, luts, sets, expected):
    assert slices.estimate(architecture, luts, [ControlSet(*one) for one in sets]) == expected


def test_ultrascale_area_with_xc7_delay_and_other_parameters():
    circuit = design.Circuit("synth_sample", (design.Source.read(SAMPLE),), {"Taps": 64}, {})
    report = synthesise(circuit, "xck26")
    assert (report.cells["DSP48E2"], report.cells["SRLC32E"]) == (1, 2)
    assert report.critical_path == synthesise(circuit, "xc7z020").critical_path


@pytest.mark.parametrize(
    ("steps", "ends"),
    [
        (
            [
                "430 sum_q[2]\\FDRE (FDRE.D)",
                "303 a_q[0]\\FDRE (FDRE.C->Q)",
                "0 \\clk (<primary input>)",
            ],
            ("a_q[0]", "sum_q[2]"),
        ),
        (
            [
                "430 sum_q[2]\\FDRE (FDRE.D)",
                "430 \\$7 (LUT2.I0->O)",
                "0 \\a_i [3] (<primary input>)",
            ],
            ("a_i", "sum_q[2]"),
        ),
    ],
)
def test_a_path_starts_at_a_register_or_a_port_but_not_at_the_clock(tmp_path, steps, ends):
    lines = ["Latest arrival time in 'top' is 430:", *(f"    {step}" for step in steps)]
    (tmp_path / "timing.txt").write_text("\n".join(lines))
    assert yosys.critical_path(tmp_path) == (0.43, *ends)


def test_errors_are_short_and_name_the_cause(tmp_path):
    (broken := tmp_path / "broken.sv").write_text(
        "module broken(output a); assign a = b; endmodule"
    )
    for arguments, code, cause in [
        (["--top", "broken", broken], 1, "undeclared identifier 'b'"),
        (["--family", ECHO, "--param", "Nope=1"], 2, "no parameter 'Nope'"),
    ]:
        done = synth(*arguments)
        assert (done.returncode, done.stdout) == (code, "")
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_every_cell_is_counted_or_refused():
    cells = {"LUT6": 3, "INV": 1, "RAM64M": 2, "SRL16E": 1, "RAMB18E1": 3, "FDRE": 5, "CARRY4": 9}
    assert devices.count(cells) == Resources(lut=13, ff=5, bram36=1.5)
    with pytest.raises(ToolError, match=r"unknown size: \$mul"):
        devices.count({"$mul": 1})


@pytest.mark.parametrize(
    ("device", "resources", "most_slices"),
    [
        ("xc7z020", Resources(42_560, 85_120, 133, 0, 209), 11_970),
        ("xck26", Resources(93_696, 187_392, 136.5, 60, 1_185), 13_176),
    ],
)
def test_fits_counts_logic_blocks_slices_and_fan_out(device, resources, most_slices):
    most = resources._asdict() | {"slices": most_slices, "logic_fan_out": 512}
    assert devices.device(device).exceeded_by(most) == []
    for kind, amount in most.items():
        step = 0.5 if kind == "bram36" else 1
        assert devices.device(device).exceeded_by(most | {kind: amount + step}) == [kind]


@pytest.mark.full
@pytest.mark.parametrize("preset", ["area", "balanced", "time"])
def test_each_mlkem_preset_fits_and_meets_the_delay_limit(preset):
    hold_to_the_limits(design.resolve("mlkem", preset))
