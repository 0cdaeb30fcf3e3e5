"""The folder that Vivado builds in, and the three files that a board needs from it."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import abi, bitstreams, outputs
from ..design import Circuit, Design
from ..errors import DesignError, ToolError
from .boards import Board, Clock

SCRIPT = Path(__file__).with_name("build.tcl")


class Timing(NamedTuple):
    """What the script found."""

    vivado: str
    setup_slack_ns: float
    hold_slack_ns: float


@dataclass(frozen=True)
class Project:
    design: Design
    board: Board
    clock: Clock
    #: The sources, with the wrapper as their top level.
    circuit: Circuit
    #: For the agent's `--bitstreams`.
    out: Path

    @property
    def name(self) -> str:
        """The same for all builds that serve the same variants, as a board can have only one."""
        return "-".join(filter(None, [self.design.family, self.design.variant]))

    @property
    def folder(self) -> Path:
        return self.out / f"{self.name}.vivado"

    @property
    def stamp(self) -> str:
        """Identifies all that Vivado is given."""
        return self.circuit.digest(SCRIPT.read_bytes(), self.board.name, repr(self.clock))

    @property
    def published(self) -> list[Path]:
        """The .bit, the .hwh and the manifest."""
        return [self.out / f"{self.name}.{kind}" for kind in ("bit", "hwh", "json")]

    def require_replaceable(self) -> None:
        """An earlier build is known by its manifest."""
        *others, manifest = self.published
        outputs.require_replaceable(manifest, outputs.MANIFEST)
        for path in others:
            if outputs.is_empty(manifest) and not outputs.is_empty(path):
                raise DesignError(
                    f"{path} has no manifest, so it is not from an earlier build; choose another "
                    "--out, or replace it with --force"
                )

    def write(self) -> None:
        settings = {
            "board": self.board.name,
            "clock_mhz": repr(self.clock.mhz),
            "sources": " ".join(source.path.name for source in self.circuit.sources),
            "wrapper": self.circuit.top,
            "register_bytes": f"{abi.REGISTER_BYTES:#010x}",
            "stamp": self.stamp,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        for source in self.circuit.sources:
            (self.folder / source.path.name).write_bytes(source.text)
        lines = (f"set {name} {{{value}}}\n" for name, value in settings.items())
        (self.folder / "settings.tcl").write_text("".join(lines))
        shutil.copyfile(SCRIPT, self.folder / SCRIPT.name)

    def timing(self) -> Timing | None:
        """None unless Vivado has built this very project, here or wherever it was copied."""
        try:
            stamp, version, setup, hold = (self.folder / "result.txt").read_text().split()
            made = all((self.folder / f"design.{kind}").is_file() for kind in ("bit", "hwh"))
            return (
                Timing(version, float(setup), float(hold)) if made and stamp == self.stamp else None
            )
        except (FileNotFoundError, ValueError):
            return None

    def publish(self) -> list[Path]:
        """Writes the .bit, the .hwh and the manifest, and returns their paths."""
        bit, hwh, manifest = self.published
        handoff = self._with_real_divisors((self.folder / "design.hwh").read_bytes())
        hwh.write_bytes(handoff)
        shutil.copyfile(self.folder / "design.bit", bit)
        build_hash, clock_hz = int(self.design.digest, 16), round(self.clock.mhz * 1e6)
        manifest.write_text(bitstreams.manifest(self.design, bit, build_hash, clock_hz))
        return [bit, hwh, manifest]

    def _with_real_divisors(self, handoff: bytes) -> bytes:
        """pynq applies the .hwh's divisors to the board's PLL, whichever Vivado meant them for."""
        for number, divisor in enumerate(self.clock.divisors):
            name = f"{self.board.divisor_parameter}{number}"
            pattern = rf'(<PARAMETER NAME="{name}" VALUE=")\d+"'.encode()
            handoff, found = re.subn(pattern, rb'\g<1>%d"' % divisor, handoff)
            if found != 1:
                raise ToolError(f"{self.folder / 'design.hwh'} has {found} values of {name}, not 1")
        return handoff
