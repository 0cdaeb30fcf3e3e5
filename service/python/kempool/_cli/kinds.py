"""Tells whether a file is an earlier output of some kind, and so may be replaced by another.

Raw ciphertexts and keys have no header, and some have one another's sizes. An output is therefore
marked with an extended attribute. Without that mark, a file that could be two things is neither.
"""

import contextlib
import hashlib
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kempool import _native

_ATTRIBUTE = "user.kempool.output"
_HEADERS = (b"kempool backup\n", b"SQLite format 3\0")
_PUBLIC_PEM = re.compile(
    rb"\s*-----BEGIN PUBLIC KEY-----[A-Za-z0-9+/=\s]+-----END PUBLIC KEY-----\s*"
)


@dataclass(frozen=True)
class Kind:
    """A kind of output, with a test that errs only by saying no."""

    name: str
    fits: Callable[[bytes], bool]

    def mark(self, descriptor: int, data: bytes) -> None:
        """Note that the file holds `data` of this kind, where its file system can."""
        with contextlib.suppress(OSError):
            os.setxattr(descriptor, _ATTRIBUTE, _digest(data) + b" " + self.name.encode())

    def is_of(self, path: Path, data: bytes) -> bool:
        with contextlib.suppress(OSError):
            digest, _, name = os.getxattr(path, _ATTRIBUTE).partition(b" ")
            # An attribute outlives the contents when another program writes over the file.
            if digest == _digest(data):
                return name == self.name.encode()
        return self.fits(data)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _reads(reader: Callable[[bytes, str | None], object], data: bytes) -> bool:
    for hint in (None, *(algorithm.name for algorithm in _native.algorithms())):
        try:
            reader(data, hint)
        except _native.PasswordNeededError:
            return True
        except _native.InputError:
            continue
        return True
    return False


def could_be_private_key(data: bytes) -> bool:
    return b"PRIVATE KEY-----" in data or _reads(_native.read_private_key, data)


def _is_der(data: bytes) -> bool:
    """Whether it is one ASN.1 sequence, as a certificate or a key of any algorithm is."""
    if len(data) < 2 or data[0] != 0x30:
        return False
    if data[1] < 0x80:
        return data[1] == len(data) - 2
    start = 2 + data[1] - 0x80
    return int.from_bytes(data[2:start], "big") == len(data) - start


def _is_text(data: bytes) -> bool:
    """In any encoding. Of random bytes 37% are printable, and of a ring or PEM nearly all."""
    start = data[:4096]
    return sum(byte in b"\0\t\n\r" or 32 <= byte < 127 for byte in start) > 0.7 * len(start)


def _is_raw_and_public(data: bytes) -> bool:
    return not (
        data.startswith(_HEADERS)
        or _is_der(data)
        or _is_text(data)
        or len(zlib.compress(data, 1)) < 0.9 * len(data)
        or could_be_private_key(data)
    )


def _has_ciphertext_size(data: bytes) -> bool:
    return any(len(data) == algorithm.ciphertext_size for algorithm in _native.algorithms())


def _is_ciphertext(data: bytes) -> bool:
    return (
        _has_ciphertext_size(data)
        and _is_raw_and_public(data)
        and not _reads(_native.read_public_key, data)
    )


def _is_public_key(data: bytes) -> bool:
    raw = not _has_ciphertext_size(data) and _is_raw_and_public(data)
    return (raw or bool(_PUBLIC_PEM.fullmatch(data))) and _reads(_native.read_public_key, data)


def _is_report(data: bytes) -> bool:
    return data.startswith(b"<!doctype html>") and b"<title>kempool loadtest: " in data[:1024]


CIPHERTEXT = Kind("ciphertext", _is_ciphertext)
PUBLIC_KEY = Kind("public key", _is_public_key)
REPORT = Kind("load test's report", _is_report)
