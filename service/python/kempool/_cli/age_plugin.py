"""`age-plugin-kempool`, which opens age's native post-quantum stanzas with a stored key.

age starts it, and speaks the protocol of c2sp.org/age-plugin on its standard input and output.
"""

import base64
import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import kempool
from kempool._cli import age, secrecy

_STANZA_TYPE, _INFO = "mlkem768x25519", b"age-encryption.org/mlkem768x25519"
_ENC_BYTES, _BODY_BYTES = 1120, 32
_COLUMNS = 64
_MAX_LINE_BYTES = 1 << 16
#: How many versions the server tries by itself.
_NEWEST = 16
_USAGE = """\
age runs this program by itself, for identities from `kempool key identity NAME`.
It finds its server by $KEMPOOL_SERVER and the other variables of kempool's commands."""


@dataclass(frozen=True, repr=False)
class Stanza:
    words: list[str]
    body: bytes


class PluginError(Exception):
    """Something to report to age. The arguments are the message, and the words that place it."""


def _decode(text: str) -> bytes:
    data = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    if _encode(data) != text:
        raise ValueError("base64 that is not canonical")
    return data


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def _read_line() -> str:
    line = sys.stdin.buffer.readline(_MAX_LINE_BYTES)
    if not line.endswith(b"\n"):
        raise ValueError("its input is cut short")
    return line[:-1].decode("ascii")


def _receive() -> Stanza:
    arrow, *words = _read_line().split(" ")
    if arrow != "->" or not words:
        raise ValueError("its input is not a stanza")
    lines = [_read_line()]
    while len(lines[-1]) == _COLUMNS:
        lines.append(_read_line())
    return Stanza(words, _decode("".join(lines)))


def _send(*words: str, body: bytes = b"") -> None:
    text = _encode(body)
    lines = (text[start : start + _COLUMNS] for start in range(0, len(text) + 1, _COLUMNS))
    print("->", *words)
    print(*lines, sep="\n", flush=True)


def _message(stanza: Stanza, file: str, index: int) -> kempool.HpkeOpen:
    """The stanza's HPKE message, for no key yet."""
    with contextlib.suppress(ValueError):
        [enc] = map(_decode, stanza.words[3:])
        if (len(enc), len(stanza.body)) == (_ENC_BYTES, _BODY_BYTES):
            return kempool.HpkeOpen(
                "", enc, stanza.body, kdf="HKDF-SHA256", aead="ChaCha20-Poly1305", info=_INFO
            )
    raise PluginError(f"a stanza of type {_STANZA_TYPE} is malformed", "stanza", file, str(index))


def _older_versions(client: kempool.Client, name: str) -> list[int]:
    """The enabled ones that the server does not try by itself, if the caller may list them."""
    versions: list[int] = []
    token = None
    with contextlib.suppress(kempool.PermissionDeniedError):
        while token is not None or not versions:
            page = client.list_key_versions(name, page_size=1000, page_token=token)
            versions += [row.version for row in page.rows if row.state == "enabled"]
            if (token := page.next_page_token) is None:
                break
    return versions[:-_NEWEST]


def _attempts(
    client: kempool.Client, name: str, messages: Sequence[kempool.HpkeOpen]
) -> Iterator[kempool.Decrypted | kempool.KempoolError]:
    """A stanza names neither its key nor a version, so each must be tried."""
    named = [replace(message, key_name=name) for message in messages]
    yield from client.batch(named)
    older = itertools.product(_older_versions(client, name), named)
    if work := [replace(message, key_version=version) for version, message in older]:
        yield from client.batch(work)


def _file_key(names: Sequence[str], messages: Sequence[kempool.HpkeOpen]) -> bytes | None:
    failure: Exception | None = None
    try:
        with kempool.Client() as client:
            for name in names:
                for result in _attempts(client, name, messages):
                    if isinstance(result, kempool.Decrypted):
                        return result.plaintext
                    if not isinstance(result, kempool.DecryptionError):
                        failure = failure or result
                        break
    except (kempool.KempoolError, ValueError) as error:
        failure = error
    if failure is not None:
        raise PluginError(str(failure), "internal")
    return None


def _file_keys(commands: Sequence[Stanza]) -> Iterator[tuple[str, bytes]]:
    names: list[str] = []
    files: dict[str, list[Stanza]] = {}
    for command in commands:
        match command.words:
            case ["add-identity", identity]:
                if (name := age.read_identity(identity)) is None:
                    problem = "the identity is not one that `kempool key identity` wrote"
                    raise PluginError(problem, "identity", str(len(names)))
                names.append(name)
            case ["recipient-stanza", file, _, *_]:
                files.setdefault(file, []).append(command)
    for file, stanzas in files.items():
        ours = (each for each in enumerate(stanzas) if each[1].words[2] == _STANZA_TYPE)
        messages = [_message(stanza, file, index) for index, stanza in ours]
        if messages and (key := _file_key(names, messages)):
            yield file, key


def _converse(state_machine: str) -> None:
    commands = list(itertools.takewhile(lambda it: it.words != ["done"], iter(_receive, None)))
    try:
        if state_machine != "identity-v1":
            advice = "encrypt to the recipient that `kempool key public NAME --format age` prints"
            raise PluginError(f"this plugin only decrypts; {advice}", "internal")
        for file, key in _file_keys(commands):
            _send("file-key", file, body=key)
            _receive()
    except PluginError as error:
        message, *place = error.args
        _send("error", *place, body=message.encode())
        # age may leave without an answer.
        with contextlib.suppress(ValueError):
            _receive()
    _send("done")


def main() -> None:
    arguments = "=".join(sys.argv[1:]).removeprefix("--age-plugin=")
    if arguments in ("-h", "--help"):
        print(_USAGE)
        return
    if arguments not in ("identity-v1", "recipient-v1"):
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    secrecy.keep_memory_off_disk()
    try:
        _converse(arguments)
    except ValueError as error:
        sys.exit(f"age-plugin-kempool: {error}")
    except (BrokenPipeError, KeyboardInterrupt):
        sys.exit(1)
