"""The Python module, laid out as ruff would."""

from collections.abc import Iterable

from abigen.model import Abi, Family, Record
from abigen.text import NOTICE, camel, comment, join, number, upper

_FORMATS = {8: "B", 16: "H", 32: "I", 64: "Q"}


def _enum(name: str, base: str, doc: str, members: Iterable[tuple[str, str, str]]) -> list[str]:
    lines = ["", "", f"class {name}({base}):", f'    """{doc}"""', ""]
    for member, value, note in members:
        lines += [*comment("    #: ", note), f"    {upper(member)} = {value}"]
    return lines


def _record(record: Record) -> list[str]:
    name, layout = camel(record.name), upper(record.name)
    lines = ["", "", f"class {name}(NamedTuple):", f'    """{record.doc}"""', ""]
    ordered = sorted(record.named, key=lambda field: field.optional)
    for field in ordered:
        default = " = 0" if field.optional else ""
        lines += [*comment("    #: ", field.doc), f"    {field.name}: int{default}"]
    packed = "*self"
    unpacked = f"{layout}.unpack_from(table, index * {layout}.size)"
    reading = [f"        return cls(*{unpacked})"]
    if ordered != record.named:
        places = tuple(map(ordered.index, record.named))
        packed = f"*(self[at] for at in {places})"
        places = tuple(map(record.named.index, ordered))
        reading = [
            f"        stored = {unpacked}",
            f"        return cls(*(stored[at] for at in {places}))",
        ]
    return [
        *lines,
        "",
        "    def pack(self) -> bytes:",
        '        """Return the record as it lies in memory."""',
        f"        return {layout}.pack({packed})",
        "",
        "    @classmethod",
        f'    def unpack(cls, table: bytes, index: int = 0) -> "{name}":',
        '        """Read one record of a table."""',
        *reading,
    ]


def _layout(record: Record) -> str:
    codes = (_FORMATS[f.bits] if f in record.named else f"{f.bits // 8}x" for f in record.fields)
    return f'{upper(record.name)} = struct.Struct("<{"".join(codes)}")'


def _family(family: Family) -> list[str]:
    return [
        f'    "{family.name}": FamilyCodes(',
        f"        id={family.id},",
        "        operations={",
        *(f'            "{op.name}": {op.value},' for op in family.operations),
        "        },",
        "        variants={",
        *(f'            "{variant.name}": {variant.value},' for variant in family.variants),
        "        },",
        "        stages=[",
        *(f'            "{stage}",' for stage in family.stages),
        "        ],",
        f"        job_cycles={family.job_cycles or 'DEFAULT_JOB_CYCLES'},",
        "    ),",
    ]


def module(abi: Abi, families: list[Family]) -> str:
    """Render kempool_accel/abi.py."""
    lines = [
        f'"""The shell\'s registers and memory layout.\n\n{NOTICE}\n"""',
        "",
        "import struct",
        "import zlib",
        "from enum import IntEnum, IntFlag",
        "from typing import NamedTuple",
        "",
    ]
    for constant in abi.constants:
        lines += [
            *comment("#: ", constant.doc),
            f"{upper(constant.name)} = {number(constant.value)}",
        ]
    lines += ["", *map(_layout, abi.records)]
    registers = ((r.name, f"0x{r.offset:02X}", r.doc) for r in abi.registers)
    lines += _enum("Register", "IntEnum", "Byte offsets of the 32-bit registers.", registers)
    for flags in abi.flags:
        bits = ((bit.name, f"1 << {bit.value}", bit.doc) for bit in flags.bits)
        lines += _enum(f"{camel(flags.name)}Flag", "IntFlag", flags.doc, bits)
    statuses = ((status.name, str(status.value), status.doc) for status in abi.statuses)
    lines += _enum("Status", "IntEnum", "How a job ended.", statuses)
    for record in abi.records:
        lines += _record(record)
    lines += [
        "",
        "",
        "def checksum(tag: int, output: bytes) -> int:",
        '    """Return the checksum that the completion of a job with this output carries."""',
        "    return zlib.crc32(output, tag)",
        "",
        "",
        "def input_checksum(job: Descriptor, words: bytes) -> int:",
        '    """Return the `tag` that a good job with `sum_input` and this input ends with."""',
        "    return zlib.crc32(words, job.tag ^ (job.op | job.variant << 8))",
        "",
        "",
        "class FamilyCodes(NamedTuple):",
        '    """The codes that one family\'s core understands."""',
        "",
        "    id: int",
        "    operations: dict[str, int]",
        "    variants: dict[str, int]",
        "    stages: list[str]",
        "    job_cycles: int",
        "",
        "",
        "FAMILIES = {",
        *(line for family in families for line in _family(family)),
        "}",
    ]
    return join(lines)
