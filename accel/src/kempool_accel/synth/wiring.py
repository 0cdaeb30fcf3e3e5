"""What a mapped netlist's wiring says about its placement. A large one takes seconds to read."""

import json
from pathlib import Path
from typing import NamedTuple

from .. import cache
from ..progress import Progress
from . import fanout, netlist, slices


class Wiring(NamedTuple):
    logic_fan_out: int
    busiest: list[fanout.Net]
    latest: list[fanout.Net]
    control_sets: list[slices.ControlSet]


def of(reports: Path, progress: Progress) -> Wiring:
    """For the netlist in one of `yosys.run`'s folders. The result is cached too."""

    def build(space: cache.Workspace) -> None:
        progress(0.0, "counting control sets and fan-out")
        cells = netlist.read(reports / "netlist.v.gz")
        nets = fanout.FanOut(cells)
        found = nets.most_from_logic(), nets.busiest(), nets.latest(), slices.control_sets(cells)
        (space.path / "wiring.json").write_text(json.dumps(found))

    code = (Path(str(module.__file__)).read_bytes() for module in (fanout, netlist, slices))
    folder = cache.entry("synth", f"{reports.name}-wiring-{cache.digest(*code)}", build, progress)
    most, busiest, latest, sets = json.loads((folder / "wiring.json").read_text())
    return Wiring(
        most,
        [fanout.Net(*net) for net in busiest],
        [fanout.Net(*net) for net in latest],
        [slices.ControlSet(*one) for one in sets],
    )
