"""The options for mutual TLS on the agent's port."""

import argparse
from pathlib import Path

from .._native import Tls
from ..errors import AccelError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("TLS, which any address beyond this host needs").add_argument
    add("--cert", type=Path, metavar="FILE", help="the board's certificate, in PEM")
    add("--cert-key", type=Path, metavar="FILE", help="its private key")
    add("--client-ca", type=Path, metavar="FILE", help="the authority that vouches for servers")
    add("--revoked", type=Path, metavar="FILE", help="that authority's revocation lists")
    add("--allow", action="append", metavar="IDENTITY",
        help="a server's uri:URI or dns:NAME; may be repeated")  # fmt: skip
    add("--allow-classical", action="store_true", help="admit servers without X25519MLKEM768")


def from_arguments(args: argparse.Namespace) -> Tls | None:
    """Raises AccelError if the options or their files are wrong."""
    options = {"--cert": args.cert, "--cert-key": args.cert_key, "--client-ca": args.client_ca}
    missing = [name for name, value in (options | {"--allow": args.allow}).items() if not value]
    if len(missing) == 4 and not args.revoked:
        if not args.listen.is_local:
            raise AccelError(
                f"{args.listen.host} is not a loopback address. The link carries keys, so it needs"
                f" TLS: {', '.join(missing)}"
            )
        return None
    if missing:
        raise AccelError(f"TLS needs {' and '.join(missing)} too")
    if wrong := [name for name in args.allow if not name.startswith(("uri:", "dns:"))]:
        raise AccelError(f"--allow: expected uri:URI or dns:NAME, got {wrong[0]!r}")
    files = args.cert, args.cert_key, args.client_ca, args.revoked
    return Tls(*files, args.allow, args.allow_classical)
