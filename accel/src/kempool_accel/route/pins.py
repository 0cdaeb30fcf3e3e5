"""A wrapper that gives a module three pins, without letting synthesis remove any of its logic."""

import re
from typing import NamedTuple

from ..errors import DesignError

TOP = "kempool_pins"
#: The wrapped module's instance, which starts the name of everything in it.
INSTANCE = "u_design"
CLOCK = "clk_i"
#: One shift register feeds the inputs. The outputs are registered, and summed into another.
TEMPLATE = """\
module kempool_pins (input clk_i, input data_i, output data_o);
  reg [{inputs} - 1:0] inputs_q;
  reg [{outputs} - 1:0] outputs_q, folded_q;
  wire [{outputs} - 1:0] outputs;
  always @(posedge clk_i) begin
    inputs_q <= {{inputs_q, data_i}};
    outputs_q <= outputs;
    folded_q <= (folded_q >> 1) ^ outputs_q;
  end
  assign data_o = folded_q[0];
  {module} u_design ({joints});
endmodule
"""

_PORT = re.compile(r"(?m)^(input|output|inout) \[(-?\d+):(-?\d+)\] (\S+)$")


class Port(NamedTuple):
    direction: str
    bits: int
    name: str


def ports(listing: str) -> list[Port]:
    """Reads the output of Yosys's `portlist`."""
    return [
        Port(direction, abs(int(high) - int(low)) + 1, name)
        for direction, high, low, name in _PORT.findall(listing)
    ]


def wrapper(module: str, own: list[Port]) -> str:
    if Port("input", 1, CLOCK) not in own:
        raise DesignError(f"{module} needs a clock named {CLOCK} to be routed")
    if both := [port.name for port in own if port.direction == "inout"]:
        raise DesignError(f"{module} can't be routed, as {both[0]} is an inout")
    taken = {"input": 0, "output": 0}
    joints = [f".{CLOCK}({CLOCK})"]
    for direction, bits, name in own:
        if name != CLOCK:
            bus = "inputs_q" if direction == "input" else "outputs"
            joints.append(f".\\{name} ({bus}[{taken[direction]} +: {bits}])")
            taken[direction] += bits
    if not taken["output"]:
        raise DesignError(f"{module} has no output, so nothing of it would be left to route")
    return TEMPLATE.format(
        module=module,
        inputs=max(taken["input"], 1),
        outputs=taken["output"],
        joints=", ".join(joints),
    )
