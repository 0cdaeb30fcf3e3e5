"""The driver's bounds, and their defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    jobs: int = 256
    #: Room for 64 McEliece decapsulations, and for its largest key generation's 1.4 MB.
    input_bytes: int = 2 << 20
    output_bytes: int = 2 << 20
    #: Each has buffers of its own.
    batches_in_flight: int = 2
    #: The largest McEliece public key has 1,357,824 bytes.
    key_bytes: int = 1344 << 10
    #: Each has a buffer of `key_bytes`.
    cached_keys: int = 32
    #: The hardware ends a longer job with the status `timeout`. None is the family's own limit,
    #: and 0 is no limit.
    job_cycles: int | None = None
    #: For one wipe, and for one batch unless it is still within its jobs' cycles.
    timeout_s: float = 5.0

    @property
    def dma_bytes(self) -> int:
        """About the most that the driver allocates. Smaller outputs add a third to the largest."""
        batch = self.input_bytes + self.output_bytes * 4 // 3
        return self.batches_in_flight * batch + self.cached_keys * self.key_bytes
