"""An overlay that runs jobs for this process alone."""

import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import abi, bitstreams, design
from .bitstreams import Description, Image
from .errors import AccelError, BadBatchError, HardwareError
from .hardware import Hardware
from .jobs import Answer, Job, pack, unpack
from .limits import Limits

if TYPE_CHECKING:  # The rest of the package, such as synthesis, works without the extension.
    from ._native import Driver


def run_jobs(driver: "Driver", family: abi.FamilyCodes, jobs: Sequence[Job]) -> list[Answer]:
    """Runs one batch. After a fault or an interruption, the board is wiped for the next."""
    batch = pack(jobs, family, first_tag=secrets.randbits(32))
    try:
        driver.submit(batch)
        return unpack(jobs, batch, driver.collect().output)
    except BadBatchError:
        raise
    except BaseException:
        driver.wipe()
        raise


def _virtual_board(bitstream: Path) -> Any:
    from .virtual.device import VirtualBoard

    return VirtualBoard(bitstream)


class Accelerator:
    """A loaded kempool overlay. Use one at a time, from one thread at a time."""

    def __init__(self, bitstream: str | os.PathLike[str]) -> None:
        """Loads a .bit with `pynq.Overlay`, and checks it against its .json if it has one."""
        found = bitstreams.from_file(Path(bitstream))
        image = found.prepare(lambda _done, _doing: None)
        self._load(Hardware(), Limits(batches_in_flight=1), found.description, image)

    @classmethod
    def virtual(
        cls,
        family: str = design.DEFAULT_FAMILY,
        variant: str | None = None,
        *,
        preset: str = design.DEFAULT_PRESET,
        parameters: Mapping[str, int] | None = None,
        rtl: str | os.PathLike[str] = design.RTL,
    ) -> "Accelerator":
        """Simulates the RTL instead, as pynq's active device. The first use compiles it."""
        from .virtual.build import build

        chosen = design.resolve(family, preset, parameters, Path(rtl), variant=variant)
        built = build(chosen)
        self = cls.__new__(cls)
        self._load(
            Hardware(_virtual_board),
            Limits(batches_in_flight=1, timeout_s=60),
            Description.of_design(chosen),
            Image(built.bitstream, built.build_hash),
        )
        return self

    def _load(
        self, hardware: Hardware, limits: Limits, description: Description, image: Image
    ) -> None:
        from ._native import Driver

        driver = Driver(hardware, limits)
        identity = driver.load(description, image)
        import pynq

        family = Description.of_family(identity.family_id, identity.variants).family
        if not family:
            raise HardwareError(f"{image.path} holds the unknown family {identity.family_id}")
        codes = abi.FAMILIES[family].variants
        self._driver: Driver | None = driver
        self.family = family
        self.variants = [name for name, code in codes.items() if identity.variants >> code & 1]
        self.cores = identity.cores
        #: As pynq has set it. A simulator gives the clock it models.
        self.clock_hz = identity.clock_hz
        self.is_simulated = hasattr(pynq.Device.active_device, "simulator")

    def run(self, jobs: Sequence[Job]) -> list[Answer]:
        """Runs up to 256 jobs, with up to 2 MiB each way, as one batch over all cores."""
        if self._driver is None:
            raise AccelError("the accelerator is closed")
        return run_jobs(self._driver, abi.FAMILIES[self.family], jobs)

    def close(self) -> None:
        """Wipes the cores and the buffers."""
        if self._driver:
            self._driver.wipe()
            self._driver = None

    def __enter__(self) -> "Accelerator":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
