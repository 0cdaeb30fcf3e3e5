"""Ranks a netlist's nets by the pins that they drive, and by the logic before them.

Yosys's delays leave out routing, and routing is where fan-out costs time. A placer can copy a
flip-flop to each place that needs it. A net that logic drives has spent part of its cycle already.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .netlist import Bit, Cell, Netlist

#: Their addresses reach the output at once; what is written does not.
_READ_PIN = re.compile(r"A\d?|ADDR\w|DPRA\d?")
#: Beside the LUTs in a slice, and far quicker than a trip between two.
_NO_LEVEL = ("CARRY", "MUXF")


class Net(NamedTuple):
    name: str
    #: The input pins that it drives.
    loads: int
    #: The commonest of them: `CE` is a flip-flop's enable, `R` its reset, and `I` a LUT's input.
    pin: str
    #: The most LUTs in a row between a register and this net.
    levels: int
    #: The register or RAM that most of its loads belong to or lead to.
    feeds: str


class FanOut:
    def __init__(self, netlist: Netlist) -> None:
        self._drivers = netlist.drivers
        self._loads: dict[Bit, list[tuple[str, Cell]]] = defaultdict(list)
        for cell in netlist.cells:
            for pin, bit in cell.inputs:
                self._loads[bit].append((pin, cell))
        self._outputs: dict[str, list[Bit]] = defaultdict(list)
        for bit, cell in netlist.drivers.items():
            self._outputs[cell.name].append(bit)
        self._levels: dict[str, int] = {}
        self._from_logic = [
            bit
            for bit, cell in self._drivers.items()
            if not cell.is_flip_flop and bit in self._loads
        ]

    def most_from_logic(self) -> int:
        """The most pins on a net whose driver is neither a flip-flop nor a port."""
        return max((len(self._loads[bit]) for bit in self._from_logic), default=0)

    def busiest(self, count: int = 5) -> list[Net]:
        """The busiest net of each of the busiest signals, whatever drives them."""
        return self._best(self._loads, lambda bit: len(self._loads[bit]), count)

    def latest(self, count: int = 10) -> list[Net]:
        """The nets from logic with the highest product of pins and levels."""
        return self._best(
            self._from_logic, lambda bit: len(self._loads[bit]) * max(self._level(bit), 1), count
        )

    def _best(self, bits: Iterable[Bit], score: Callable[[Bit], int], count: int) -> list[Net]:
        """A bus, or a block that is repeated, is listed once."""
        found: dict[str, Net] = {}
        for bit in sorted(bits, key=score, reverse=True):
            if len(found) == count:
                break
            loads = self._loads[bit]
            pin = _commonest(pin.rstrip("0123456789") for pin, _ in loads)
            net = Net(self._name(bit), len(loads), pin, self._level(bit), self._feeds(bit))
            role = f"{net.name} {pin} {net.feeds}" if net.levels else net.name
            found.setdefault(re.sub(r"\[\d+\]", "", role), net)
        return list(found.values())

    def _before(self, cell: Cell) -> list[Cell]:
        """The logic that a cell's outputs wait for."""
        stores = cell.kind.startswith(("RAM", "SRL"))
        bits = (bit for pin, bit in cell.inputs if not stores or _READ_PIN.fullmatch(pin))
        return [other for bit in bits if (other := self._drivers.get(bit)) and other.is_logic]

    def _level(self, bit: Bit) -> int:
        driver = self._drivers.get(bit)
        if not driver or not driver.is_logic:
            return 0
        # A carry chain is too deep to recurse over. A cell can seem to feed itself, from one of its
        # outputs to the inputs of another; such an edge counts as zero.
        stack, entered = [driver], set()
        while stack:
            cell = stack[-1]
            if cell.name in self._levels:
                stack.pop()
            elif cell.name not in entered:
                entered.add(cell.name)
                stack += (other for other in self._before(cell) if other.name not in entered)
            else:
                before = (self._levels.get(other.name, 0) for other in self._before(cell))
                own = not cell.kind.startswith(_NO_LEVEL)
                self._levels[cell.name] = max(before, default=0) + own
        return self._levels[driver.name]

    def _own_name(self, bit: Bit) -> str:
        driver = self._drivers.get(bit)
        if driver and driver.is_flip_flop and driver.register:
            return _signal(driver.register)
        return "" if "$" in bit[0] else _signal(bit[0].removeprefix("\\"))

    def _name(self, bit: Bit) -> str:
        """Mapping keeps few names but registers', so other nets go by the nearest one before."""
        if found := self._own_name(bit):
            return found
        frontier = [bit]
        for _ in range(4):
            cells = (self._drivers[net] for net in frontier if net in self._drivers)
            frontier = [one for cell in cells for _, one in cell.inputs]
            if named := sorted(filter(None, map(self._own_name, frontier))):
                return f"logic after {named[0]}"
        return "unnamed logic"

    def _feeds(self, bit: Bit) -> str:
        frontier = {bit}
        for _ in range(4):
            cells = [cell for net in frontier for _, cell in self._loads.get(net, ())]
            named = [_signal(cell.register) for cell in cells if cell.register]
            if 2 * len(named) > len(cells):
                return _commonest(named)
            frontier = {net for cell in cells if cell.is_logic for net in self._outputs[cell.name]}
        return _commonest(named) if named else ""


def _signal(name: str) -> str:
    return re.sub(r"(\[\d+\])+$", "", name)


def _commonest(names: Iterable[str]) -> str:
    counts = Counter(names)
    return min(counts, key=lambda name: (-counts[name], name))
