"""The Rust module, laid out as rustfmt would."""

from collections.abc import Iterable

from abigen.model import Abi, Family, Field, Record, Value
from abigen.text import NOTICE, camel, join, number, upper


def _constants(kind: str, values: Iterable[Value]) -> list[str]:
    lines = []
    for item in values:
        lines += [
            f"/// {item.doc}",
            f"pub const {upper(item.name)}: {kind} = {number(item.value)};",
        ]
    return lines


def _module(name: str, doc: str, body: list[str]) -> list[str]:
    return ["", f"/// {doc}", f"pub mod {name} {{", *(f"    {x}".rstrip() for x in body), "}"]


def _status(statuses: list[Value]) -> list[str]:
    return [
        "",
        "/// How a job ended.",
        "#[derive(Clone, Copy, Debug, PartialEq, Eq)]",
        "#[repr(u8)]",
        "pub enum Status {",
        *(f"    /// {s.doc}\n    {camel(s.name)} = {s.value}," for s in statuses),
        "}",
        "",
        "impl Status {",
        "    /// The status with this code, if there is one.",
        "    #[must_use]",
        "    pub const fn from_code(code: u8) -> Option<Self> {",
        "        match code {",
        *(f"            {s.value} => Some(Self::{camel(s.name)})," for s in statuses),
        "            _ => None,",
        "        }",
        "    }",
        "}",
    ]


def _store(field: Field) -> str:
    return f"bytes[{field.offset}..{field.end}].copy_from_slice(&self.{field.name}.to_le_bytes());"


def _load(field: Field) -> str:
    return f"{field.name}: u{field.bits}::from_le_bytes(field(bytes, {field.offset})),"


def _record(record: Record) -> list[str]:
    # No `Debug` for a record with a checksum, which is a function of secrets.
    debug = "" if any(field.name == "checksum" for field in record.fields) else "Debug, "
    return [
        "",
        f"/// {record.doc}",
        f"#[derive(Clone, Copy, {debug}Default, PartialEq, Eq)]",
        f"pub struct {camel(record.name)} {{",
        *(f"    /// {f.doc}\n    pub {f.name}: u{f.bits}," for f in record.named),
        "}",
        "",
        f"impl {camel(record.name)} {{",
        "    /// The size in memory.",
        f"    pub const BYTES: usize = {record.size};",
        "",
        "    /// The record as it lies in memory.",
        "    #[must_use]",
        "    pub fn to_bytes(self) -> [u8; Self::BYTES] {",
        "        let mut bytes = [0; Self::BYTES];",
        *(f"        {_store(field)}" for field in record.named),
        "        bytes",
        "    }",
        "",
        "    /// Reads the record from memory.",
        "    #[must_use]",
        "    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {",
        "        Self {",
        *(f"            {_load(field)}" for field in record.named),
        "        }",
        "    }",
        "}",
    ]


def _family(family: Family) -> list[str]:
    body = [
        "/// The family's name.",
        f'pub const NAME: &str = "{family.name}";',
        *_constants("u32", [Value("id", family.id, "What the `family` register reads.")]),
        "/// The names of the stage counters, in order.",
        "#[rustfmt::skip]",
        "pub const STAGES: &[&str] = &[",
        *(f'    "{stage}",' for stage in family.stages),
        "];",
        *_module("op", "Operation codes.", _constants("u8", family.operations)),
        *_module("variant", "Variant codes.", _constants("u8", family.variants)),
    ]
    return _module(family.ident, f"The `{family.name}` family.", body)


def module(abi: Abi, families: list[Family]) -> str:
    """Render the abi crate's generated.rs."""
    lines = ["//! The shell's registers and memory layout.", "//!", f"//! {NOTICE}", ""]
    for constant in abi.constants:
        is_register = any(register.name == constant.name for register in abi.registers)
        lines += _constants("u32" if is_register else "usize", [constant])
    offsets = (Value(r.name, r.offset, r.doc) for r in abi.registers)
    lines += _module("register", "Byte offsets of the registers.", _constants("usize", offsets))
    for flags in abi.flags:
        masks = (Value(bit.name, 1 << bit.value, bit.doc) for bit in flags.bits)
        lines += _module(f"{flags.name}_flag", flags.doc, _constants("u32", masks))
    lines += _status(abi.statuses)
    for record in abi.records:
        lines += _record(record)
    lines += [
        "",
        "fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {",
        "    std::array::from_fn(|index| bytes[offset + index])",
        "}",
    ]
    for family in families:
        lines += _family(family)
    return join(lines)
