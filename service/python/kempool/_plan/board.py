"""The model of a board that a projection uses."""

import json
import math
from dataclasses import dataclass, field, replace

from kempool._plan.processor import CORTEX_A9, CORTEX_A53, Processor

#: The shell has one 64-bit memory port, which reads and writes a word each cycle.
PORT_BYTES = 8
#: Of a full Ethernet frame's 1,538 bytes on the wire, TCP carries 1,448.
PAYLOAD_SHARE = 1448 / 1538
#: The bounds within which a clock or a speed is accepted.
SPEEDS = 1e3, 1e13
#: What a report of `kempool-agent doctor` may hold, each with its bounds.
_MEASURED = {
    "clock_hz": SPEEDS,
    "link_bits_per_s": SPEEDS,
    "tcp_bits_per_s": SPEEDS,
    "tls_bytes_per_s": SPEEDS,
    "round_trip_s": (1e-6, 60),
}
_VIRTUAL = (
    "The report is from a virtual board, whose figures are those of its host, so it is not used. "
    "Run `kempool-agent doctor --json` on a real board."
)
_OUTDATED = (
    "The report is from an older doctor, which timed another agent without TLS, so its "
    "agent's speed is not used. Run `kempool-agent doctor --json` again."
)


@dataclass(frozen=True)
class Board:
    name: str
    preset: str
    processor: Processor
    memory_bytes_per_s: float | None
    """The most that the processor's side of the port moves each way, if that can be the limit."""
    clock_hz: float = 100e6
    link_bits_per_s: float = 1e9
    latency_s: float = 1e-3
    """The network's round trip, without the agent's time."""
    agent_bytes_per_s: float | None = None
    """In and out together: what the processor can pass on, in place of its estimates for a byte."""
    round_trip_s: float | None = None
    """What the agent takes for the smallest batch, in place of its estimate."""
    price_cores: float = 2.0
    """How many of the host's cores cost as much."""
    origins: dict[str, str] = field(default_factory=dict)
    """For each field that is not the profile's assumption, where it came from."""
    unused_report: str | None = None
    """Why the agent's speed in the doctor's report says nothing of this board."""

    @property
    def batch_s(self) -> float:
        """The fixed cost of a batch."""
        return self.round_trip_s or self.processor.batch_s

    @property
    def dma_bytes_per_s(self) -> float:
        return min(PORT_BYTES * self.clock_hz, self.memory_bytes_per_s or math.inf)

    @property
    def link_bytes_per_s(self) -> float:
        return self.link_bits_per_s / 8 * PAYLOAD_SHARE

    def with_facts(self, origin: str, **facts: float | None) -> "Board":
        """A copy with these facts replaced. A fact that is None keeps its value."""
        given = {name: value for name, value in facts.items() if value is not None}
        origins = self.origins | dict.fromkeys(given, origin)
        return replace(self, origins=origins, **given)  # type: ignore[arg-type]

    def with_report(self, report: bytes) -> "Board":
        """Takes what `kempool-agent doctor --json` measured, or raises ValueError."""
        try:
            measured = dict(json.loads(report)["measured"])
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError("expected the output of `kempool-agent doctor --json`") from None
        facts = {name: measured.get(name) for name in _MEASURED}
        for name, (least, most) in _MEASURED.items():
            value = facts[name]
            if not (value is None or (type(value) in (int, float) and least <= value <= most)):
                raise ValueError(f"{name}: expected a number from {least:g} to {most:g}")
        # A measured TCP throughput is preferred to the link's nominal speed.
        if payload := facts.pop("tcp_bits_per_s"):
            facts["link_bits_per_s"] = payload / PAYLOAD_SHARE
        # The report counts all threads' time, which is taken to be one core's. What the board
        # thread does on another core makes up for the Ethernet driver, which loopback leaves out.
        facts["agent_bytes_per_s"] = facts.pop("tls_bytes_per_s")
        outdated = bool(measured.get("agent_bytes_per_s")) and not facts["agent_bytes_per_s"]
        if not (outdated or any(facts.values())):
            raise ValueError("it measured no clock, link or agent")
        if measured.get("virtual"):
            return replace(self, unused_report=_VIRTUAL)
        board = self.with_facts("from the doctor's report", **facts)
        return replace(board, unused_report=_OUTDATED if outdated else None)


PROFILES = {
    # A Zynq-7000's HP port moves about 1,200 MB/s each way (UG585, section 22.4).
    "pynq-z2": Board("pynq-z2", "balanced", CORTEX_A9, memory_bytes_per_s=1200e6),
    # Its ports are up to twice as wide as the shell's.
    "kv260": Board("kv260", "time", CORTEX_A53, memory_bytes_per_s=None),
}
