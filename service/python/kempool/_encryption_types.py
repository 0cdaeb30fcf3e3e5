"""What the clients take and return for encryption with a stored key. Plaintexts stay out of every
repr."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from kempool._types import Execution, Operation, Result_co

Kdf = Literal["HKDF-SHA256", "HKDF-SHA384", "HKDF-SHA512", "SHAKE128", "SHAKE256"]
Aead = Literal["AES-128-GCM", "AES-256-GCM", "ChaCha20-Poly1305"]


@dataclass(frozen=True, slots=True)
class Encrypted:
    """`ciphertext` is the envelope, which is all that need be kept."""

    ciphertext: bytes
    key_version: int
    execution: Execution


@dataclass(frozen=True, slots=True)
class Decrypted:
    plaintext: bytes = field(repr=False)
    key_version: int
    execution: Execution


@dataclass(frozen=True, slots=True)
class DataKey:
    """A random key for the caller's own cipher, and its envelope."""

    plaintext: bytes = field(repr=False)
    ciphertext: bytes
    key_version: int
    execution: Execution


@dataclass(frozen=True)
class EncryptionOperation(Operation[Result_co]):
    """These go in batches with each other, but not with key exchanges, nor in streams."""

    algorithm: str = field(default="", init=False, repr=False)
    key_name: str
    _: KW_ONLY
    aad: bytes = b""


@dataclass(frozen=True)
class Encrypt(EncryptionOperation[Encrypted]):
    plaintext: bytes = field(repr=False)


@dataclass(frozen=True)
class Decrypt(EncryptionOperation[Decrypted]):
    ciphertext: bytes


@dataclass(frozen=True)
class GenerateDataKey(EncryptionOperation[DataKey]):
    length: int = field(default=32, kw_only=True)


@dataclass(frozen=True)
class Rewrap(EncryptionOperation[Encrypted]):
    ciphertext: bytes


@dataclass(frozen=True)
class HpkeOpen(EncryptionOperation[Decrypted]):
    """`kdf` and `aead` are names, or IANA's numbers."""

    enc: bytes
    ciphertext: bytes
    _: KW_ONLY
    kdf: Kdf | int
    aead: Aead | int
    info: bytes = b""
    key_version: int | None = None
