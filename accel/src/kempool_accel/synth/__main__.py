"""Estimates a design's area and logic delay with Yosys. Results are cached by source hash."""

import argparse

from ..errors import DesignError
from . import devices, subject
from .report import synthesise


def _measure(args: argparse.Namespace) -> subject.Result:
    circuit, device, choice = subject.chosen(args)
    if device and args.device:
        raise DesignError("--device goes with --top; otherwise the preset chooses")
    return choice | synthesise(circuit, device or args.device or "xc7z020").as_json()


def _describe(result: subject.Result) -> str:
    lines = [f"{result['top']} on {result['device']} ({result['source']})"]
    for name, limit in result["limits"].items():
        verdict = "  OVER" if result[name] > limit else ""
        lines.append(f"  {name:<15}{result[name]:>10,g} of {limit:,g}{verdict}")
    lines.append("  longest path: {from} -> {to}".format_map(result["critical_path"]))
    for kind, label in ("fan_out", "busy"), ("late_nets", "late"):
        words = f"  {label}: " + "{name}, {levels} LUTs deep, to {loads:,} {pin} pins near {feeds}"
        lines += map(words.format_map, result[kind])
    lines.append("  cells: " + ", ".join(f"{n} {cell}" for cell, n in result["cells"].items()))
    lines.append(f"  reports: {result['reports']}")
    return "\n".join(lines)


if __name__ == "__main__":
    _parser = subject.parser("kempool_accel.synth", __doc__)
    _parser.add_argument("--device", choices=devices.DEVICES, help="with --top; default: xc7z020")
    subject.main(_parser.parse_args(), _measure, _describe)
