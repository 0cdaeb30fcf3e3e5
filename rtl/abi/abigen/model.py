"""abi.toml and the family tables, parsed and checked."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abigen.text import snake

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class AbiError(Exception):
    """A source table is malformed."""


@dataclass(frozen=True)
class Value:
    """A named number: a constant, a code or a bit position."""

    name: str
    value: int
    doc: str


@dataclass(frozen=True)
class Register:
    """A 32-bit register, or `count` of them in a row."""

    name: str
    offset: int
    access: str
    doc: str
    count: int = 1


@dataclass(frozen=True)
class Flags:
    """The bits of one register."""

    name: str
    doc: str
    bits: list[Value]


@dataclass(frozen=True)
class Field:
    """A field of a record, `offset` bytes from its start."""

    name: str
    offset: int
    bits: int
    doc: str = "Zero."
    optional: bool = False

    @property
    def end(self) -> int:
        """The offset of the next field."""
        return self.offset + self.bits // 8


@dataclass(frozen=True)
class Record:
    """A structure in memory."""

    name: str
    doc: str
    fields: list[Field]

    @property
    def size(self) -> int:
        """The size in bytes."""
        return self.fields[-1].end

    @property
    def named(self) -> list[Field]:
        """The fields that software sees."""
        return [field for field in self.fields if field.name != "reserved"]


@dataclass(frozen=True)
class Abi:
    """All of abi.toml."""

    constants: list[Value]
    polynomial: int
    checksum_doc: str
    registers: list[Register]
    flags: list[Flags]
    statuses: list[Value]
    records: list[Record]


@dataclass(frozen=True)
class Family:
    """What software and the core must agree on in one family.toml."""

    name: str
    id: int
    folder: Path
    operations: list[Value]
    variants: list[Value]
    stages: list[str]
    job_cycles: int | None

    @property
    def ident(self) -> str:
        """The name as an identifier."""
        return snake(self.name)


@dataclass(frozen=True)
class Hardware:
    """A family's core, as its table builds it in the preset `area` and for its first variant."""

    core: str
    #: In compile order, relative to rtl/.
    sources: list[str]
    shell_sources: list[str]
    #: All that the core declares.
    parameters: dict[str, str]


@contextmanager
def _table(path: Path) -> Iterator[dict[str, Any]]:
    """Parse `path`, and name it in any error that reading the table raises."""
    try:
        yield tomllib.loads(path.read_text("utf-8-sig"))
    except KeyError as error:
        raise AbiError(f"{path}: the key {error} is missing") from error
    except (OSError, TypeError, ValueError) as error:
        raise AbiError(f"{path}: {error}") from error


def _check_distinct(what: str, values: Iterable[int], allowed: range) -> None:
    seen: set[int] = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{what} {value} is used twice")
        if value not in allowed:
            raise ValueError(f"{what} {value} is not in {allowed}")
        seen.add(value)


def _values(table: dict[str, Any], key: str) -> list[Value]:
    return [Value(name, item[key], item["doc"]) for name, item in table.items()]


def _record(name: str, table: dict[str, Any]) -> Record:
    fields: list[Field] = []
    for item in table["fields"]:
        field = Field(offset=fields[-1].end if fields else 0, **item)
        unit = 8 if field.name == "reserved" else field.bits
        if unit not in {8, 16, 32, 64} or field.bits % unit or field.offset * 8 % unit:
            raise ValueError(f"{name}.{field.name} is not an aligned 8, 16, 32 or 64 bits")
        fields.append(field)
    record = Record(name, table["doc"], fields)
    if record.size not in {8, 16, 32, 64, 128}:
        raise ValueError(f"{name} has {record.size} bytes, so its table would straddle bursts")
    return record


def load_abi(path: Path) -> Abi:
    """Read abi.toml."""
    with _table(path) as table:
        abi = Abi(
            constants=_values(table["constants"], "value"),
            polynomial=table["checksum"]["polynomial"],
            checksum_doc=table["checksum"]["doc"],
            registers=[Register(name, **item) for name, item in table["registers"].items()],
            flags=[
                Flags(name, item["doc"], _values(item["bits"], "bit"))
                for name, item in table["flags"].items()
            ],
            statuses=_values(table["status"], "code"),
            records=[_record(name, item) for name, item in table["records"].items()],
        )
        _check_distinct(
            "register offset",
            (r.offset + 4 * index for r in abi.registers for index in range(r.count)),
            range(0, table["constants"]["register_bytes"]["value"], 4),
        )
        _check_distinct("status code", (s.value for s in abi.statuses), range(256))
        for flags in abi.flags:
            _check_distinct(f"{flags.name} bit", (b.value for b in flags.bits), range(32))
        return abi


def _stream(parts: list[str]) -> str:
    return ", ".join(f"`{part}`" for part in parts) or "nothing"


def _check_builds(table: dict[str, Any]) -> None:
    builds = table.get("builds", {})
    if builds and (odd := builds.keys() ^ table["variants"].keys()):
        raise ValueError(f"{min(odd)} must be both a variant and a build")
    for name, build in builds.items():
        odd = build.keys() - {"parameters", "presets"}
        if odd := odd or build.get("presets", {}).keys() - table["presets"].keys():
            raise ValueError(f"the build {name} has an unknown key or preset, {min(odd)}")


def load_families(parent: Path) -> list[Family]:
    """Read the family.toml of each folder in `parent`, and order them by id."""
    families: list[Family] = []
    for path in sorted(parent.glob("*/family.toml")):
        with _table(path) as table:
            family = Family(
                name=table["name"],
                id=table["id"],
                folder=path.parent,
                operations=[
                    Value(name, op["code"], f"{_stream(op['input'])} to {_stream(op['output'])}.")
                    for name, op in table["operations"].items()
                ],
                variants=[Value(n, code, f"`{n}`.") for n, code in table["variants"].items()],
                stages=table["stages"],
                job_cycles=table.get("job_cycles"),
            )
            families.append(family)
            _check_distinct("family id", (f.id for f in families), range(1, 256))
            _check_distinct("operation code", (o.value for o in family.operations), range(256))
            _check_distinct("variant code", (v.value for v in family.variants), range(32))
            _check_distinct("stage", range(len(family.stages)), range(8))
            _check_distinct("job_cycles", [table.get("job_cycles", 1)], range(1, 1 << 32))
            _check_builds(table)
    return sorted(families, key=lambda family: family.id)


def load_hardware(rtl: Path, family: Family) -> Hardware:
    """Read the rest of a family's table, and its core's parameters."""
    with _table(rtl / "shell/sources.toml") as shell:
        shell_sources = shell["sources"]
    with _table(family.folder / "family.toml") as table:
        chosen = dict(table["presets"]["area"]["parameters"])
        for variant, build in list(table.get("builds", {}).items())[:1]:
            chosen |= build.get("parameters", {}) | build.get("presets", {}).get("area", {})
            chosen["Variant"] = table["variants"][variant]
        files = (rtl / name for name in table["sources"] if Path(name).stem == table["core"])
        # A new family's table may come before its core.
        code = "".join(file.read_text("utf-8-sig") for file in files if file.exists())
        declared = re.findall(r"\bparameter [\w ]*?(\w+) *= *([\w']+)", re.sub(r"//.*", "", code))
        parameters = {name: str(chosen.get(name, default)) for name, default in declared}
        return Hardware(table["core"], table["sources"], shell_sources, parameters)
