"""Finds the longest path into every register, from the delays that nextpnr wrote after routing.

nextpnr itself reports one path. Delays are in picoseconds until they are returned.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import ToolError
from . import pins

#: Yosys puts no register into these, so a path may cross one whole.
_MULTIPLIER = "MULT18X18D"
_CLOCK_PIN = re.compile(r"CLK\w?|WCK")
#: Of a minimum, a typical and a maximum delay.
_MAXIMUM = re.compile(r":(-?\d+)\)")

#: A cell and one of its ports.
_Pin = tuple[str, str]


class Path(NamedTuple):
    delay_ns: float
    #: The share of that which is spent on wires.
    routing: float
    start: str
    end: str
    #: `CE` is an enable, `LSR` a reset, and `DI` or `M` a flip-flop's data.
    pin: str
    #: The most pins on any of its nets.
    fan_out: int
    through_multiplier: bool


class _Arrival(NamedTuple):
    time: int
    on_wires: int
    start: str
    fan_out: int
    through_multiplier: bool


class Delays:
    """An SDF file's arcs, as a graph."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._arcs: dict[_Pin, list[tuple[_Pin, int]]] = defaultdict(list)
        self._launches: dict[_Pin, int] = {}
        self._setups: dict[_Pin, int] = {}
        self._wire_drivers: set[_Pin] = set()
        self._multipliers: set[str] = set()
        kind = cell = ""
        for line in lines:
            match line.split():
                case ["(INTERCONNECT", source, sink, rising, *_]:
                    self._wire_drivers.add(driver := _pin(source))
                    self._arcs[driver].append((_pin(sink), _most(rising)))
                case ["(IOPATH", source, sink, rising, *_]:
                    if _CLOCK_PIN.fullmatch(source):
                        self._launches[cell, sink] = _most(rising)
                    else:
                        self._arcs[cell, source].append(((cell, sink), _most(rising)))
                case ["(SETUPHOLD", _, port, _, _, setup, _]:
                    self._setups[cell, port[:-1]] = _most(setup)
                case ["(CELLTYPE", name]:
                    kind = name.strip('")')
                case ["(INSTANCE", name]:
                    cell = name[:-1]
                    if kind == _MULTIPLIER:
                        self._multipliers.add(cell)
        self._order = self._sorted()

    def _sorted(self) -> list[_Pin]:
        """Every pin with arcs, after all that lead to it."""
        waiting = Counter(sink for arcs in self._arcs.values() for sink, _ in arcs)
        order = [pin for pin in self._arcs if pin not in waiting]
        for pin in order:
            for sink, _ in self._arcs[pin]:
                waiting[sink] -= 1
                if not waiting[sink] and sink in self._arcs:
                    order.append(sink)
        if len(order) < len(self._arcs):
            raise ToolError("the routed design has a combinational loop")
        return order

    def paths(self, *, multipliers: bool = True) -> list[Path]:
        """The longest into each pin of each register or RAM, the longest first."""
        latest = {pin: _Arrival(time, 0, pin[0], 0, False) for pin, time in self._launches.items()}
        for pin in self._order:
            multiplies = pin[0] in self._multipliers
            if pin not in latest or (multiplies and not multipliers):
                continue
            so_far, arcs, wire = latest[pin], self._arcs[pin], pin in self._wire_drivers
            for sink, delay in arcs:
                if sink not in latest or so_far.time + delay > latest[sink].time:
                    latest[sink] = _Arrival(
                        so_far.time + delay,
                        so_far.on_wires + delay * wire,
                        so_far.start,
                        max(so_far.fan_out, len(arcs) * wire),
                        so_far.through_multiplier or multiplies,
                    )
        found = [
            Path(
                (arrival.time + setup) / 1000,
                round(arrival.on_wires / (arrival.time + setup), 2),
                _rtl_name(arrival.start),
                _rtl_name(pin[0]),
                pin[1],
                arrival.fan_out,
                arrival.through_multiplier,
            )
            for pin, setup in self._setups.items()
            if (arrival := latest.get(pin))
        ]
        return sorted(found, reverse=True)


def distinct(paths: Iterable[Path], count: int) -> list[Path]:
    """The first path into each register. A bus, or a block that is repeated, is listed once."""
    found: dict[tuple[str, bool], Path] = {}
    for path in paths:
        if len(found) == count:
            break
        found.setdefault((re.sub(r"\[\d+\]", "", path.end), path.through_multiplier), path)
    return list(found.values())


def _pin(text: str) -> _Pin:
    cell, _, port = text.rpartition("/")
    return cell, port


def _most(triple: str) -> int:
    if found := _MAXIMUM.search(triple):
        return int(found[1])
    raise ToolError(f"nextpnr wrote a delay that can't be read: {triple}")


def _rtl_name(cell: str) -> str:
    """Without the escapes, the wrapper, the bit's number and what mapping and packing append."""
    name = re.sub(r"\\(.)", r"\1", cell)
    if name.startswith("$"):
        return "an unnamed register"
    name = re.sub(r"(\[\d+\])*(\.\d+)*(\$.*)?$", "", name, count=1)
    inside = name.removeprefix(f"{pins.INSTANCE}.")
    return inside if inside != name else "the design's ports"
