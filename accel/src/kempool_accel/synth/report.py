"""What a design takes of its device, and whether that is within the limits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..design import Circuit, Design
from ..progress import Progress, to_stderr, within
from . import devices, slices, wiring, yosys
from .devices import LOGIC_DELAY_LIMIT_NS, Resources


@dataclass(frozen=True)
class Report:
    """Yosys's estimates. Nothing is placed or routed."""

    top: str
    device: str
    used: Resources
    cells: dict[str, int]
    critical_path: yosys.CriticalPath
    #: The cached folder with Yosys's log and the whole critical path.
    reports: Path
    #: Of the xc7 netlist, like the path.
    wiring: wiring.Wiring

    @property
    def figures(self) -> dict[str, float]:
        """Everything that `fits` counts."""
        architecture = devices.device(self.device).architecture
        return {
            **self.used._asdict(),
            "slices": slices.estimate(architecture, self.used.lut, self.wiring.control_sets),
            "logic_fan_out": self.wiring.logic_fan_out,
        }

    @property
    def exceeds(self) -> list[str]:
        """The figures that are over their limits."""
        return devices.device(self.device).exceeded_by(self.figures)

    @property
    def fits(self) -> bool:
        return not self.exceeds

    @property
    def meets_timing(self) -> bool:
        return self.critical_path.delay_ns <= LOGIC_DELAY_LIMIT_NS

    def as_json(self) -> dict[str, Any]:
        target = devices.device(self.device)
        return {
            "top": self.top,
            "device": self.device,
            **self.figures,
            "control_sets": len(self.wiring.control_sets),
            "logic_delay_ns": self.critical_path.delay_ns,
            "fits": self.fits,
            "exceeds": self.exceeds,
            "meets_timing": self.meets_timing,
            "limits": {**target.limits, "logic_delay_ns": LOGIC_DELAY_LIMIT_NS},
            "capacity": {**target.size._asdict(), "slices": target.slices},
            "critical_path": {"from": self.critical_path.start, "to": self.critical_path.end},
            "fan_out": [net._asdict() for net in self.wiring.busiest],
            "late_nets": [net._asdict() for net in self.wiring.latest],
            "cells": self.cells,
            "reports": str(self.reports),
            "source": "Yosys estimate",
        }


def synthesise(circuit: Circuit, device: str, progress: Progress = to_stderr) -> Report:
    """Area is for the device's own architecture; delay always comes from the xc7 netlist."""
    architecture = devices.device(device).architecture
    if architecture == yosys.TIMED_ARCHITECTURE:
        mapped = timed = yosys.run(circuit, architecture, progress)
    else:
        mapped = yosys.run(circuit, architecture, within(progress, 0, 0.5))
        timed = yosys.run(circuit, yosys.TIMED_ARCHITECTURE, within(progress, 0.5, 1))
    cells = yosys.cells(mapped)
    used, wires = devices.count(cells), wiring.of(timed, within(progress, 0.95, 1))
    return Report(circuit.top, device, used, cells, yosys.critical_path(timed), timed, wires)


def synthesise_design(design: Design, progress: Progress = to_stderr) -> Report:
    """The whole top level, shell included."""
    return synthesise(design.as_built, design.device, progress)


def is_cached(design: Design, progress: Progress = to_stderr) -> bool:
    """Whether `synthesise_design` would return at once."""
    circuit = design.as_built
    architectures = {devices.device(design.device).architecture, yosys.TIMED_ARCHITECTURE}
    return all(yosys.is_cached(circuit, name, progress) for name in architectures)
