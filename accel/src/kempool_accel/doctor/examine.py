"""Runs the checks and measurements in order, and collects the report."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import abi
from .._native import Driver, Identity
from ..accelerator import run_jobs
from ..agent import choices
from ..bitstreams import Bitstream, Description
from ..errors import AccelError, HardwareError
from ..limits import Limits
from ..progress import to_stderr
from . import known, speeds, system
from .system import Check

#: The dividers are exact, so a larger difference means another clock source than the .hwh's.
_CLOCK_TOLERANCE = 0.01
_PACKAGES = ("pynq", "pynqmetadata", "numpy")


class Examination:
    """`root` is where /proc, /sys and /etc are found. `tell` hears of each check as it ends."""

    def __init__(
        self, args: argparse.Namespace, tell: Callable[[Check], object], root: Path = Path("/")
    ) -> None:
        self._args, self._tell, self._root = args, tell, root
        self._checks: list[Check] = []
        self._bitstreams: list[dict[str, Any]] = []
        self._measured: dict[str, float | None] = {
            "virtual": args.virtual,
            "clock_hz": None,
            "link_bits_per_s": speeds.negotiated_bits_per_s(root),
            "tcp_bits_per_s": None,
            "round_trip_s": None,
            "tls_bytes_per_s": None,
        }

    @property
    def passed(self) -> bool:
        return all(check.result != "failed" for check in self._checks)

    def run(self, hardware: Sequence[str]) -> dict[str, Any]:
        """`hardware` has the options that give an agent the same board."""
        if not self._args.virtual:
            self._note(*system.check_image(self._root), *system.check_doors(self._root))
        if self.passed:
            self._attempt("hardware", partial(self._examine_hardware, hardware))
        if self._args.sink:
            self._attempt("link", self._measure_link)
        return {
            "passed": self.passed,
            "backend": "simulator" if self._args.virtual else "fpga",
            "system": _describe_system(self._root),
            "checks": [asdict(check) for check in self._checks],
            "bitstreams": self._bitstreams,
            "measured": self._measured,
        }

    def _note(self, *checks: Check) -> None:
        for check in checks:
            self._checks.append(check)
            self._tell(check)

    def _attempt(self, name: str, step: Callable[[], None]) -> None:
        try:
            step()
        except AccelError as error:
            self._note(Check(name, "failed", str(error)))

    def _examine_hardware(self, hardware: Sequence[str]) -> None:
        args = self._args
        first, others = choices.choose(args)
        first.prepare(to_stderr)
        # Before this process claims the FPGA.
        self._attempt("agent", partial(self._measure_agent, hardware))
        limits = Limits(timeout_s=60) if args.virtual else Limits()
        driver = Driver(choices.hardware(args), limits)
        everything = args.all or (args.bitstreams and not (args.family or args.variant))
        for bitstream in [first, *(b for b in others if everything and b is not first)]:
            self._attempt(str(bitstream.description), partial(self._try, driver, bitstream))
        driver.wipe()

    def _measure_agent(self, hardware: Sequence[str]) -> None:
        round_trip_s, rate = speeds.agent_speeds(hardware)
        self._measured |= {"round_trip_s": round(round_trip_s, 6), "tls_bytes_per_s": round(rate)}
        detail = f"{round_trip_s * 1e3:.2f} ms a round trip and {rate / 1e6:.1f} MB a CPU-second"
        self._note(Check("agent", "ok", f"{detail}, with TLS"))

    def _measure_link(self) -> None:
        rate = speeds.tcp_bits_per_s(*self._args.sink)
        self._measured["tcp_bits_per_s"] = round(rate)
        self._note(Check("link", "ok", f"{rate / 1e6:.0f} Mbit/s sent over TCP"))

    def _try(self, driver: Driver, bitstream: Bitstream) -> None:
        image = bitstream.prepare(to_stderr)
        start = time.monotonic()
        identity = driver.load(bitstream.description, image)
        it = image.confirm(bitstream.description, identity)
        entry: dict[str, Any] = {
            "family": it.family,
            "variant": it.variant,
            "preset": it.preset,
            "parameters": dict(it.parameters),
            "cores": identity.cores,
            "build_hash": f"{identity.build_hash:016x}",
            "load_s": round(time.monotonic() - start, 3),
            "nominal_clock_hz": identity.clock_hz,
            "clock_hz": None,
            "known_answers": [],
        }
        self._bitstreams.append(entry)
        entry["clock_hz"] = self._check_clock(driver, it, identity)
        self._measured["clock_hz"] = self._measured["clock_hz"] or entry["clock_hz"]

        cases = known.for_bitstream(it)
        if not cases:
            raise HardwareError(f"there are no known answers for family {it.family_id}")
        for case in cases:
            start = time.monotonic()
            # A batch's jobs go to the cores in turn.
            answers = run_jobs(driver, abi.FAMILIES[it.family], [case.job] * identity.cores)
            seconds, right = time.monotonic() - start, all(map(case.is_met_by, answers))
            cycles = min(answer.cycles for answer in answers)
            names = {"variant": case.job.variant, "operation": case.job.operation}
            entry["known_answers"].append(
                names | {"right": right, "cycles": cycles, "batch_s": round(seconds, 6)}
            )
            name = " ".join(names.values())
            label = "simulated cycles" if self._args.virtual else "cycles"
            wrong = Check(name, "failed", "a wrong answer")
            self._note(Check(name, "ok", f"{cycles:,} {label}") if right else wrong)

    def _check_clock(self, driver: Driver, it: Description, identity: Identity) -> int:
        name, nominal = f"{it} clock", identity.clock_hz
        if self._args.virtual:
            self._note(Check(name, "ok", f"{nominal / 1e6:g} MHz, modelled and not measured"))
            return nominal
        counted = round(speeds.clock_hz(driver.cycles))
        sound = abs(counted - nominal) <= _CLOCK_TOLERANCE * nominal
        detail = f"{counted / 1e6:.2f} MHz counted, {nominal / 1e6:.2f} MHz set"
        self._note(Check(name, "ok" if sound else "failed", detail))
        return counted


def _describe_system(root: Path) -> dict[str, Any]:
    """Nothing here names the host, its users or its network."""

    def version(package: str) -> str | None:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return None

    return {
        "model": system.read(root / "proc/device-tree/model").strip("\0\n") or None,
        "machine": platform.machine(),
        "processors": os.cpu_count(),
        "kernel": platform.release(),
        "python": platform.python_version(),
        "abi_version": abi.ABI_VERSION,
        "packages": {package: version(package) for package in _PACKAGES},
    }
