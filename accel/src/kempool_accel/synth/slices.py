"""Estimates the slices that a netlist fills.

Counting LUTs and flip-flops is not enough: the flip-flops of a slice share their control set, which
is an enable and a reset, and not all of them can be reached without a LUT.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .netlist import Bit, Netlist

_RESET_PINS = ("R", "S", "CLR", "PRE")


class ControlSet(NamedTuple):
    #: Equal for the sets that have the same reset.
    reset: int
    #: Flip-flops that sit behind a LUT, which has room for one.
    paired: int
    #: The others.
    bare: int


def control_sets(netlist: Netlist) -> list[ControlSet]:
    counts: dict[tuple[Bit | None, Bit | None], Counter[bool]] = defaultdict(Counter)
    taken: set[Bit] = set()
    for cell in netlist.cells:
        if cell.is_flip_flop:
            pins = dict(cell.inputs)
            reset = next((pins[pin] for pin in _RESET_PINS if pin in pins), None)
            data = pins.get("D")
            driver = netlist.drivers.get(data) if data else None
            paired = bool(driver and driver.is_logic and data not in taken)
            if data:
                taken.add(data)
            counts[reset, pins.get("CE")][paired] += 1
    resets: dict[Bit | None, int] = {}
    return [
        ControlSet(resets.setdefault(reset, len(resets)), count[True], count[False])
        for (reset, _), count in counts.items()
    ]


def estimate(architecture: str, luts: int, sets: Sequence[ControlSet]) -> int:
    return {"xc7": _seven_series, "xcup": _ultrascale}[architecture](luts, sets)


def _seven_series(luts: int, sets: Sequence[ControlSet]) -> int:
    """A slice has one control set and four sites, each a LUT, a bypass input and two flip-flops.

    A paired flip-flop leaves its site's bypass to a bare one of the same set. Further bare ones
    take a site for every two, as the second must pass through the LUT. Packed the ordinary way,
    they do not move in with unrelated logic. That logic does fill the sites that a set leaves.
    """
    extra = [_groups(max(one.bare - one.paired, 0), 2) for one in sets]
    by_set = sum(_groups(one.paired + more, 4) for one, more in zip(sets, extra, strict=True))
    return max(by_set, _groups(luts + sum(extra), 4))


def _ultrascale(luts: int, sets: Sequence[ControlSet]) -> int:
    """A slice has eight LUTs, and 16 flip-flops that each have a bypass input.

    Four of those share an enable, and eight a reset.
    """
    quarters: Counter[int] = Counter()
    for one in sets:
        quarters[one.reset] += _groups(one.paired + one.bare, 4)
    halves = sum(_groups(number, 2) for number in quarters.values())
    return max(_groups(halves, 2), _groups(luts, 8))


def _groups(number: int, size: int) -> int:
    return -(-number // size)
