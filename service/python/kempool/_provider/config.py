"""Writes the OpenSSL configuration that loads the provider."""

import re
from collections.abc import Mapping
from pathlib import Path

from kempool._errors import KempoolError

#: The provider's groups, and the ML-KEM in each.
GROUPS = {
    "X25519MLKEM768": "ML-KEM-768",
    "SecP256r1MLKEM768": "ML-KEM-768",
    "SecP384r1MLKEM1024": "ML-KEM-1024",
}
#: The provider makes `/kempool` a divider that every version of OpenSSL accepts.
HYBRIDS_FIRST = ":".join(GROUPS) + "/kempool"
_CLASSICAL_GROUPS = ["X25519", "P-256", "X448", "P-384", "P-521"]

_TEMPLATE = """\
# Loads kempool's provider. Name this file in the environment variable OPENSSL_CONF.
openssl_conf = openssl_init
# Makes mistakes in this file fatal. A provider that fails to load is not: use `kempool tls check`.
config_diagnostics = 1

[openssl_init]
providers = providers
alg_section = algorithms
ssl_conf = ssl

[algorithms]
# Without this, OpenSSL 3.5 and later silently use their own ML-KEM.
default_properties = ?provider=kempool

[ssl]
system_default = tls

[tls]
# Without this, OpenSSL before 3.5 never chooses the hybrid groups. With `/kempool`, later
# versions ask again for a hybrid share rather than take a classical one.
Groups = {groups}

[providers]
default = default_provider
kempool = kempool

[default_provider]
activate = 1

[kempool]
activate = 1
{settings}"""


class ProviderError(KempoolError):
    """The provider is missing, or is not doing its work."""


def library() -> Path:
    path = Path(__file__).resolve().parents[1] / "kempool-provider.so"
    if not path.is_file():
        raise ProviderError(f"{path} is missing: build kempool with pip or `make setup`")
    return path


def _quoted(name: str, value: str) -> str:
    """As config(5) reads it: in quotes, `$` and `#` are plain characters."""
    if not value.isprintable():
        raise ValueError(f"{name}: {value!r} has a character that OpenSSL cannot read")
    if re.fullmatch(r"[\w./:,\[\]-]+", value, re.ASCII):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def render(settings: Mapping[str, object]) -> str:
    """The whole file. Settings that are None keep their defaults."""
    chosen = {**settings, "module": settings.get("module") or library()}
    lines = (f"{k} = {_quoted(k, str(v))}\n" for k, v in chosen.items() if v is not None)
    groups = ":".join([HYBRIDS_FIRST, *_CLASSICAL_GROUPS])
    return _TEMPLATE.format(groups=groups, settings="".join(lines))
