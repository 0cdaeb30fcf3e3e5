"""What a board can load: files that are described by manifests, or designs to simulate."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import abi
from .design import Design
from .errors import DesignError, HardwareError
from .progress import Progress

if TYPE_CHECKING:
    from ._native import Identity

_FILE_HASHES = ("bit_sha256", "hwh_sha256")


@dataclass(frozen=True)
class Description:
    """What is known of a bitstream without loading it."""

    family: str = ""
    #: 0 if nothing is known.
    family_id: int = 0
    #: Bit n is set if variant code n is served.
    variants: int = 0
    #: Its name, if just one is served.
    variant: str = ""
    preset: str = ""
    parameters: Mapping[str, int] = field(default_factory=dict)
    stages: Sequence[str] = ()
    job_cycles: int = abi.DEFAULT_JOB_CYCLES

    def serves(self, family_id: int, variant: int) -> bool:
        return family_id == self.family_id and bool(self.variants >> variant & 1)

    def __str__(self) -> str:
        return f"{self.family} {self.variant}".strip() or "the bitstream"

    @classmethod
    def of_design(cls, design: Design) -> "Description":
        return cls(
            family=design.family,
            family_id=design.family_id,
            variants=design.parameters["Variants"],
            variant=design.variant,
            preset=design.preset,
            parameters={k: v for k, v in design.parameters.items() if k != "Variants"},
            stages=design.stages,
            job_cycles=design.job_cycles,
        )

    @classmethod
    def of_family(cls, family_id: int, variants: int, **more: Any) -> "Description":
        """Fills in what the generated tables know, if they have the family."""
        for name, family in abi.FAMILIES.items():
            if family.id == family_id:
                alone = (key for key, code in family.variants.items() if variants == 1 << code)
                more |= {"family": name, "variant": next(alone, "")}
                more |= {"stages": family.stages, "job_cycles": family.job_cycles}
        return cls(family_id=family_id, variants=variants, **more)


@dataclass(frozen=True)
class Image:
    """A file for `pynq.Overlay`."""

    path: Path
    #: What its registers must read, if that is known.
    build_hash: int | None = None
    #: The SHA-256 of that file and of its .hwh, in hex, if they are known.
    bit_sha256: str = ""
    hwh_sha256: str = ""
    #: The clock that it met timing at, if that is known.
    clock_hz: int | None = field(default=None, kw_only=True)

    def confirm(self, description: Description, identity: "Identity") -> Description:
        """The description if the registers bear it out, or one made from them if there is none."""
        # The .hwh holds only divisors, and another firmware may run the PLL before them faster.
        if self.clock_hz and identity.clock_hz > self.clock_hz * 1.001:
            raise HardwareError(
                f"{self.path} met timing at {self.clock_hz / 1e6:g} MHz,"
                f" but the board clocks it at {identity.clock_hz / 1e6:g} MHz"
            )
        if not description.family_id:
            return Description.of_family(identity.family_id, identity.variants)
        for register, found, expected in (
            ("family", identity.family_id, description.family_id),
            ("variants", identity.variants, description.variants),
            ("cores", identity.cores, description.parameters.get("Cores")),
            ("build_hash", identity.build_hash, self.build_hash),
        ):
            if expected is not None and found != expected:
                raise HardwareError(
                    f"{self.path} is not what it is said to be:"
                    f" its {register} register reads {found:#x}, not {expected:#x}"
                )
        return description

    def check_files(self) -> None:
        handoff = self.path.with_suffix(".hwh")
        for path, expected in (self.path, self.bit_sha256), (handoff, self.hwh_sha256):
            if expected and (found := sha256(path)) != expected:
                raise HardwareError(
                    f"{path} is not the file that its manifest names:"
                    f" its SHA-256 starts with {found[:16]}, not {expected[:16]}"
                )


def sha256(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise HardwareError(f"can't read {path}: {error.strerror}") from error


@dataclass(frozen=True)
class Bitstream:
    description: Description
    #: Does what may be done while another bitstream runs, such as compiling. May take minutes.
    prepare: Callable[[Progress], Image]


def from_file(path: Path) -> Bitstream:
    """A .bit, described by the .json beside it if there is one."""
    manifest = path.with_suffix(".json")
    description, image = (
        _read(manifest, path) if manifest.exists() else (Description(), Image(path))
    )
    return Bitstream(description, lambda _progress: image)


def from_folder(folder: Path) -> list[Bitstream]:
    """Every .bit in the folder. It is listed once, so a request can only pick from this list."""
    found: dict[Path, Bitstream] = {}
    for path in sorted(folder.glob("*.[bB][iI][tT]")):
        for needed in (path.with_suffix(".hwh"), path.with_suffix(".json")):
            if not needed.is_file():
                raise DesignError(f"{needed} is missing; each .bit needs its .hwh and its .json")
        bitstream = from_file(path)
        new = bitstream.description
        for other_path, other in found.items():
            old = other.description
            if old.family_id == new.family_id and old.variants & new.variants:
                raise DesignError(f"{other_path} and {path} serve the same variant; remove one")
        found[path] = bitstream
    if not found:
        raise DesignError(f"{folder} is not a folder with .bit files")
    return list(found.values())


def manifest(design: Design, path: Path, build_hash: int, clock_hz: int | None = None) -> str:
    """The .json for a .bit that was built from `design`, with its .hwh beside it."""
    described = Description.of_design(design)
    codes = abi.FAMILIES[design.family].variants
    table = {
        "family": design.family,
        "variants": [name for name, code in codes.items() if described.variants >> code & 1],
        "preset": design.preset,
        "parameters": described.parameters,
        "build_hash": f"{build_hash:016x}",
        **({"clock_hz": clock_hz} if clock_hz else {}),
        "bit_sha256": sha256(path),
        "hwh_sha256": sha256(path.with_suffix(".hwh")),
    }
    return json.dumps(table, indent=2) + "\n"


def _read(manifest: Path, path: Path) -> tuple[Description, Image]:
    try:
        return _parse(json.loads(manifest.read_bytes()), path)
    except OSError as error:
        raise DesignError(f"can't read {manifest}: {error.strerror}") from error
    except ValueError as error:
        raise DesignError(f"{manifest}: {error}") from error


def _parse(table: object, path: Path) -> tuple[Description, Image]:
    kinds: dict[str, type] = {"family": str, "variants": list, "preset": str, "parameters": dict}
    kinds |= {"build_hash": str, "clock_hz": int, **dict.fromkeys(_FILE_HASHES, str)}
    if not isinstance(table, dict):
        raise ValueError("expected a JSON object")
    for key, value in table.items():
        if key not in kinds:
            raise ValueError(f"unknown key {key!r}; there are: {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            raise ValueError(f"{key} must be a {kinds[key].__name__}")
    if (family := abi.FAMILIES.get(table.get("family", "").lower())) is None:
        raise ValueError(f"family must be one of {', '.join(abi.FAMILIES)}")
    codes = {name.lower(): code for name, code in family.variants.items()}
    names = {str(name).lower() for name in table.get("variants", [])}
    if not names or names - codes.keys():
        raise ValueError(f"variants must list some of {', '.join(family.variants)}")
    parameters = table.get("parameters", {})
    if not all(type(value) is int and 0 <= value < 1 << 64 for value in parameters.values()):
        raise ValueError("parameters must be whole numbers")
    build_hash = table.get("build_hash")
    if build_hash is not None and not re.fullmatch(r"[0-9a-fA-F]{16}", build_hash):
        raise ValueError("build_hash must be 16 hex digits")
    for key in _FILE_HASHES:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", table.get(key, "")):
            raise ValueError(f"{key} must be 64 hex digits, as sha256sum prints them")
    description = Description.of_family(
        family.id,
        sum(1 << codes[name] for name in names),
        preset=table.get("preset", ""),
        parameters=parameters,
    )
    bit, hwh = (table[key].lower() for key in _FILE_HASHES)
    known_hash = int(build_hash, 16) if build_hash else None
    return description, Image(path, known_hash, bit, hwh, clock_hz=table.get("clock_hz"))
