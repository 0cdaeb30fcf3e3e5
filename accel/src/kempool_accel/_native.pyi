"""The Rust half of the agent, from service/crates/accel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from socket import socket

from .agent.cli import Options
from .bitstreams import Description, Image
from .hardware import Hardware
from .jobs import Batch
from .limits import Limits

class Identity:
    """What the loaded hardware says about itself."""

    family_id: int
    cores: int
    variants: int
    build_hash: int
    clock_hz: int

class Finished:
    output: bytes
    #: 0 if the next batch had finished too before the driver looked.
    device_cycles: int
    #: Of core 0's last job; empty unless the batch asked.
    stage_cycles: list[int]

class Driver:
    """Runs batches for this process, in order. After a `HardwareError`, `wipe` comes next."""

    def __init__(self, hardware: Hardware, limits: Limits) -> None: ...
    def load(self, description: Description, image: Image) -> Identity:
        """Wipes the old bitstream, and loads and checks the new one."""

    def wipe(self) -> None:
        """Drops every batch and key, and clears the cores and the batch buffers."""

    @property
    def has_room(self) -> bool: ...
    def submit(self, batch: Batch) -> None: ...
    def collect(self) -> Finished:
        """Waits for the oldest batch."""

    def cycles(self) -> int:
        """The hardware's count since its reset."""

    def set_timeout(self, seconds: float) -> None: ...

class Tls:
    def __init__(
        self,
        certificate: Path,
        key: Path,
        client_ca: Path,
        revoked: Path | None,
        allowed: Sequence[str],
        allow_classical: bool,
    ) -> None:
        """Raises `DesignError` if a file is wrong."""

class Agent:
    def __init__(self, hardware: Hardware, options: Options) -> None:
        """Raises `DesignError` if the state file can't be used."""

    def start(self, listener: socket, is_unix: bool, tls: Tls | None) -> None:
        """Answers servers and loads the first bitstream, on threads of its own."""

    def stop(self) -> bool:
        """Drops all batches and wipes the hardware. Returns whether it is known to be clean."""

def checksum(tag: int, output: bytes) -> int:
    """The same as `abi.checksum`, but no address depends on the output, so it may be a secret."""

def parse_time(text: str, least: float, most: float) -> float:
    """Reads a time such as `500ms` or `2`, in seconds, or raises `ValueError`."""

def parse_size(text: str, least: int, most: int) -> int:
    """Reads a size such as `4MiB` or `4096`, in bytes, or raises `ValueError`."""

def start_log(least_level: str) -> None: ...
def log(level_name: str, event: str, fields: Mapping[str, str | bool]) -> None:
    """Queues a line, whatever its level."""

def flush_log() -> None: ...
def trial_certificate(names: Sequence[str]) -> tuple[str, str, str]:
    """A new authority, a certificate from it for either end of a link, and its key, in PEM."""

class Probe:
    """Sends an agent batches whose first job the shell refuses unread."""

    def __init__(
        self, address: str, files: tuple[Path, Path, Path] | None, patience_s: float
    ) -> None:
        """Waits for the board to be ready. `files` are an authority, a certificate and its key."""

    def send(self, batches: int, input_bytes: int, output_bytes: int, jobs: int = 1) -> list[float]:
        """The seconds that each took, one after another."""
