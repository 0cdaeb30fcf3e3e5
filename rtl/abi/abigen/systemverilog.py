"""The SystemVerilog packages."""

from abigen.model import Abi, Family, Flags, Record
from abigen.text import NOTICE, SPDX, camel, comment, join


def _package(name: str, body: list[str]) -> str:
    # A package lists the whole contract, of which any one design uses a part.
    return join(
        [
            f"// {SPDX}",
            f"// {NOTICE}",
            f"package {name};",
            "  /* verilator lint_off UNUSEDPARAM */",
            "",
            *body,
            "  /* verilator lint_on UNUSEDPARAM */",
            "endpackage",
        ]
    )


def _enum(prefix: str, bits: int, members: list[tuple[str, int]]) -> list[str]:
    items = [f"    {camel(prefix)}{camel(name)} = {bits}'d{value}" for name, value in members]
    return [f"  typedef enum logic [{bits - 1}:0] {{", ",\n".join(items), f"  }} {prefix}_e;", ""]


def _flags(flags: Flags) -> list[str]:
    values = {camel(bit.name): bit.value for bit in flags.bits}
    values["Bits"] = max(values.values()) + 1
    prefix = f"  localparam int unsigned {camel(flags.name)}"
    return [f"  // {flags.doc}", *(f"{prefix}{k} = {v};" for k, v in values.items()), ""]


def _record(record: Record) -> list[str]:
    return [
        *comment("  // ", record.doc),
        "  typedef struct packed {",
        *(f"    logic [{field.bits - 1}:0] {field.name};" for field in reversed(record.fields)),
        f"  }} {record.name}_t;",
        f"  localparam int unsigned {camel(record.name)}Words = {record.size // 8};",
        "",
    ]


def abi_package(abi: Abi) -> str:
    """Render abi_pkg.sv."""
    body = [f"  localparam int unsigned {camel(c.name)} = 'h{c.value:X};" for c in abi.constants]
    body += [f"  localparam logic [31:0] ChecksumPolynomial = 32'h{abi.polynomial:X};", ""]
    body += [
        f"  localparam logic [11:0] Reg{camel(r.name)} = 12'h{r.offset:03X};" for r in abi.registers
    ]
    body.append("")
    for flags in abi.flags:
        body += _flags(flags)
    body += _enum("status", 8, [(status.name, status.value) for status in abi.statuses])
    for record in abi.records:
        body += _record(record)
    return _package("abi_pkg", body)


def family_package(family: Family) -> str:
    """Render one family's package."""
    return _package(
        f"{family.ident}_abi_pkg",
        [
            *_enum("op", 8, [(op.name, op.value) for op in family.operations]),
            *_enum("variant", 8, [(variant.name, variant.value) for variant in family.variants]),
            *_enum("stage", 3, [(name, code) for code, name in enumerate(family.stages)]),
        ],
    )
