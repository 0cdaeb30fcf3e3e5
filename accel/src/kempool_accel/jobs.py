"""Packs jobs into a batch and reads their answers, where no server does it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import abi
from .errors import BadBatchError, HardwareError, JobError

_TAGS = 1 << 32
#: The statuses that blame the job. Every other failure blames the board.
_REFUSALS = range(abi.Status.UNSUPPORTED, abi.Status.BAD_DESCRIPTOR)


@dataclass(frozen=True)
class Job:
    """One operation in its family's own layout, as docs/hardware/abi.md lists them."""

    operation: str
    variant: str
    #: The core reads these two in order. Each is padded with zeros to whole words.
    first: bytes = field(repr=False)
    second: bytes = field(default=b"", repr=False)
    output_bytes: int = field(kw_only=True)
    #: `second` is a public key, to be kept in the board's cache. A batch has one at most.
    cached: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Answer:
    #: The name of a status of docs/hardware/abi.md: `ok`, or why the job was refused.
    status: str
    #: The hardware's own count, from the job's first input word to its last output word.
    cycles: int
    _output: bytes = field(repr=False)

    @property
    def output(self) -> bytes:
        """Raises `JobError` if the job was refused."""
        if self.status != "ok":
            raise JobError(f"the hardware refused the job: {self.status}")
        return self._output


@dataclass(frozen=True)
class Batch:
    """Jobs in the hardware's own layout."""

    #: `jobs` descriptors, then their inputs.
    input: bytes = field(repr=False)
    jobs: int
    #: Room for `jobs` completions, then their outputs.
    output_bytes: int
    count_stages: bool = False
    #: What descriptors with `in1_from_key` read: its SHA-256, and the key unless it is cached.
    key: tuple[bytes, bytes] | None = field(default=None, repr=False)


def pack(jobs: Sequence[Job], family: abi.FamilyCodes, first_tag: int) -> Batch:
    keys = {job.second for job in jobs if job.cached}
    if len(keys) > 1:
        raise BadBatchError(f"a batch can have one cached key, not {len(keys)}")
    table, inputs = bytearray(), bytearray()
    output_words = _words(len(jobs) * abi.COMPLETION.size)

    def place(segment: bytes) -> tuple[int, int]:
        offset = _words(len(jobs) * abi.DESCRIPTOR.size + len(inputs))
        inputs.extend(segment)
        inputs.extend(bytes(-len(segment) % abi.WORD_BYTES))
        return offset, _words(len(segment))

    for index, job in enumerate(jobs):
        if not 0 <= job.output_bytes <= (abi.MAX_WORDS - output_words) * abi.WORD_BYTES:
            raise BadBatchError(f"output_bytes: no batch has room for {job.output_bytes}")
        table += abi.Descriptor(
            (first_tag + index) % _TAGS,
            _code("operation", job.operation, family.operations),
            _code("variant", job.variant, family.variants),
            job.cached,
            *place(job.first),
            *((0, _words(len(job.second))) if job.cached else place(job.second)),
            output_words,
            _words(job.output_bytes),
        ).pack()
        output_words += _words(job.output_bytes)
    key = next(((hashlib.sha256(data).digest(), data) for data in keys), None)
    return Batch(bytes(table + inputs), len(jobs), output_words * abi.WORD_BYTES, key=key)


def unpack(jobs: Sequence[Job], batch: Batch, output: bytes) -> list[Answer]:
    """Raises `HardwareError` unless every answer is intact and its job's own."""
    # The package can be imported before its extension is built.
    from ._native import checksum

    answers = []
    for index, job in enumerate(jobs):
        sent, done = abi.Descriptor.unpack(batch.input, index), abi.Completion.unpack(output, index)
        start = sent.out_offset * abi.WORD_BYTES
        data = output[start : start + sent.out_words * abi.WORD_BYTES]
        status = next((s.name.lower() for s in abi.Status if s == done.status), hex(done.status))
        if done.tag != sent.tag:
            raise HardwareError(f"job {index} has no answer of its own")
        if done.status in _REFUSALS:
            data = b""
        elif done.status != abi.Status.OK:
            raise HardwareError(f"job {index} ended in {status}")
        elif done.checksum != checksum(sent.tag, data):
            raise HardwareError(f"job {index}'s output fails its checksum")
        answers.append(Answer(status, done.cycles, data[: job.output_bytes]))
    return answers


def _words(size: int) -> int:
    return -(-size // abi.WORD_BYTES)


def _code(kind: str, name: str, codes: Mapping[str, int]) -> int:
    return codes[spelled(kind, name, list(codes))]


def spelled(kind: str, name: str, names: Sequence[str]) -> str:
    """The one of `names` that is meant, whatever the case, `-` or `_`."""

    def plain(text: str) -> str:
        return text.lower().replace("-", "").replace("_", "")

    for known in names:
        if plain(known) == plain(name):
            return known
    raise BadBatchError(f"{kind}: expected one of {', '.join(names)}, got {name!r}")
