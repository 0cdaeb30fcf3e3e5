"""Single faults in a running module: a register's bit flips once, or sticks from some moment on."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import cocotb
from cocotb.triggers import FallingEdge, RisingEdge

from harness.streams import reset
from harness.words import to_words

FLIP = None


def find(dut, path):
    return reduce(getattr, path.split("."), dut)


def value(dut, path):
    return int(find(dut, path).value)


class Fault(NamedTuple):
    register: str  # its path
    bit: int
    level: int | None  # at which it sticks, or FLIP
    moment: Callable  # of the module; the fault comes in the first cycle in which this is true

    def __repr__(self):
        kind = "flipped" if self.level is FLIP else f"stuck at {self.level}"
        return f"{self.register}[{self.bit}] {kind} {self.moment.__name__}"

    async def strike(self, dut, struck):
        register, edge = find(dut, self.register), FallingEdge(dut.clk_i)
        await edge
        while not self.moment(dut):
            await edge
        struck.append(self)
        if self.level is FLIP:
            register.value = int(register.value) ^ 1 << self.bit
            return
        while True:
            register.value = int(register.value) & ~(1 << self.bit) | self.level << self.bit
            await edge


def every_fault(dut, registers, sticking, flipping):
    """Each bit stuck at each level from one moment on, and flipped at each of several."""
    kinds = [(0, sticking), (1, sticking), *((FLIP, moment) for moment in flipping)]
    return [
        Fault(register, bit, *kind)
        for register in registers
        for bit in range(len(find(dut, register)))
        for kind in kinds
    ]


async def releases(core, begin, cycles, faults, secrets):
    """The faults under which a job gives out a word of a secret, or nearly one, with any status.

    `begin` starts the job, which is given up after `cycles`. Fails if a fault's moment never comes.
    """
    dut, found = core.dut, []
    words = [word for secret in secrets for word in to_words(secret)]
    for fault in faults:
        struck = []
        await begin()
        striking = cocotb.start_soon(fault.strike(dut, struck))
        for _ in range(cycles):
            await RisingEdge(dut.clk_i)
            if dut.done_o.value:
                break
        striking.cancel()
        assert struck, fault
        if any((given ^ word).bit_count() < 4 for given in core.output.words for word in words):
            found.append(fault)
        await reset(dut)
    return found
