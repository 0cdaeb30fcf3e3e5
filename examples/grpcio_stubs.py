"""Decapsulates by a stored key's name with grpcio and the generated stubs alone.

Set KEMPOOL_CA, and either KEMPOOL_CERT and KEMPOOL_CERT_KEY or KEMPOOL_TOKEN_FILE. Then:

    python grpcio_stubs.py 127.0.0.1:7443 web/tls
"""

import hmac
import os
import sys
from pathlib import Path

import grpc

from kempool.v1 import kem_pb2, kem_pb2_grpc


def read(variable: str) -> bytes | None:
    path = os.environ.get(variable)
    return Path(path).read_bytes() if path else None


def headers() -> tuple[tuple[str, str], ...]:
    """The token is read for each call, since its file is renewed."""
    token = read("KEMPOOL_TOKEN_FILE")
    return (("authorization", f"Bearer {token.decode().strip()}"),) if token else ()


def main(address: str, key: str) -> str:
    files = map(read, ("KEMPOOL_CA", "KEMPOOL_CERT_KEY", "KEMPOOL_CERT"))
    with grpc.secure_channel(address, grpc.ssl_channel_credentials(*files)) as channel:
        kem = kem_pb2_grpc.KemServiceStub(channel)
        sent = kem.Encapsulate(
            kem_pb2.EncapsulateRequest(key_name=key), timeout=30, metadata=headers()
        )
        request = kem_pb2.DecapsulateRequest(
            key_name=key, key_version=sent.key_version, ciphertext=sent.ciphertext
        )
        opened = kem.Decapsulate(request, timeout=30, metadata=headers())
    if not hmac.compare_digest(sent.shared_secret, opened.shared_secret):
        sys.exit("the secrets differ")
    return f"agreed on {len(opened.shared_secret)} bytes"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: grpcio_stubs.py HOST:PORT KEY")
    print(main(*sys.argv[1:]))
