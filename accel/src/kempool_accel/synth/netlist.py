"""Reads the cells and nets of a mapped netlist, as Yosys's `write_verilog` wrote it."""

import gzip
import re
from pathlib import Path
from typing import NamedTuple

_NAME = r"\\\S+|[A-Za-z_][\w$]*"
_WIRE = re.compile(rf"(?m)^  (?:wire|input|output) (?:signed )?\[(\d+):(\d+)\] ({_NAME})")
_CELL = re.compile(
    rf"(?m)^  ([A-Z]\w*) (?:#\(\n(?:    .*\n)*  \) )?({_NAME}) +\(\n((?:    .*\n)*)  \);"
)
_PIN = re.compile(r"(?m)^    \.(\w+)\((.*)\),?$")
_SIGNAL = re.compile(rf"\d+'\w+|({_NAME}) ?(?:\[(\d+)(?::(\d+))?\])?")
_CLOCK_PIN = re.compile(r"\w*CLK\w*")
_OUTPUT_PIN = re.compile(r"O\d?|CO|Q\d*|[SD]PO|DO\w*|P|\w+COUT|CASCADEOUT\w")

#: A wire's name and, if it has several bits, one's index.
Bit = tuple[str, int | None]


class Cell(NamedTuple):
    kind: str
    name: str
    #: Each input pin with each bit on it. Clocks and constants are left out.
    inputs: list[tuple[str, Bit]]

    @property
    def is_flip_flop(self) -> bool:
        return self.kind.startswith("FD")

    @property
    def is_logic(self) -> bool:
        """It is in a slice, and an output follows some input within the cycle."""
        return not self.kind.startswith(("FD", "LD", "RAMB", "URAM", "DSP"))

    @property
    def register(self) -> str:
        """The RTL's name for a flip-flop or a RAM, if mapping has kept it."""
        if "$" in self.name:
            return ""
        return re.sub(r"\\FD\w+$|(\.\d+)+$", "", self.name.removeprefix("\\"))


class Netlist(NamedTuple):
    cells: list[Cell]
    #: A port has none.
    drivers: dict[Bit, Cell]


def read(path: Path) -> Netlist:
    text = gzip.decompress(path.read_bytes()).decode()
    spans = {name: _span(first, last) for first, last, name in _WIRE.findall(text)}
    netlist = Netlist([], {})
    for kind, name, pins in _CELL.findall(text):
        netlist.cells.append(cell := Cell(kind, name, []))
        for pin, signals in _PIN.findall(pins):
            # A flip-flop's C is its clock, and a DSP block's is data.
            if cell.is_flip_flop if pin == "C" else _CLOCK_PIN.fullmatch(pin):
                continue
            bits: list[Bit] = [
                (wire, index)
                for wire, first, last in _SIGNAL.findall(signals)
                if wire
                for index in (_span(first, last) if first else spans.get(wire, [None]))
            ]
            if _OUTPUT_PIN.fullmatch(pin):
                netlist.drivers.update((bit, cell) for bit in bits)
            else:
                cell.inputs.extend((pin, bit) for bit in bits)
    return netlist


def _span(first: str, last: str) -> range:
    low, high = sorted((int(first), int(last or first)))
    return range(low, high + 1)
