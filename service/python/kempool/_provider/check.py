"""Real handshakes by the `openssl` program, and the evidence of where their ML-KEM ran."""

import os
import re
import select
import subprocess
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kempool._provider import config, spelling
from kempool._provider.config import ProviderError

_MAX_METRICS_BYTES = 16 << 20
_QUIET_SECONDS = 0.5
#: The first version that can ask again for a hybrid share when it has a classical one.
_ASKS_AGAIN = (3, 5)
DOWNGRADE = (
    "a client that offers the hybrid but sends only an X25519 share gets classical TLS, where "
    "stock OpenSSL 3.5 would ask again"
)
REMEDY = f"begin every list of groups with {config.HYBRIDS_FIRST}"


@dataclass(frozen=True)
class Openssl:
    """The program, a folder for its files, and the longest that one run may take."""

    program: str
    folder: Path
    seconds: float

    def version(self) -> str:
        """The version of the OpenSSL library, since that is what loads the provider."""
        said = self._run("version", "running openssl").partition("\n")[0]
        return said.rpartition("(Library: ")[2].removesuffix(")")

    def _run(self, words: str, what: str, *more: str, conf: str = "") -> str:
        (self.folder / "client.cnf").write_text(conf)
        try:
            done = subprocess.run(
                [self.program, *words.split(), *more],
                env=os.environ | {"OPENSSL_CONF": "client.cnf"},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=self.seconds,
            )
        except subprocess.TimeoutExpired:
            raise ProviderError(f"{what} took over {self.seconds:g} s") from None
        if done.returncode:
            raise ProviderError(f"{what} failed: {_reason(done.stderr)}")
        return done.stdout + done.stderr

    def shake_hands(self, groups: str, *target: str) -> str:
        """Connects as a client that does not use the provider.

        It sends a key share only for the first of `groups`.
        """
        local = config.render({"mode": "local"})
        words = f"s_client -brief -tls1_3 -groups {groups}"
        return self._run(words, "the handshake", *target, conf=local)

    def gets_classical(self, group: str, *target: str) -> bool:
        """Whether a server takes a classical share from a client that also offers `group`."""
        return "Temp Key: X25519," in self.shake_hands(f"X25519:{group}", *target)

    def _can_ask_again(self) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version())[:2])) >= _ASKS_AGAIN

    def serve_once(self, group: str, conf: Path) -> tuple[str, str]:
        """Shakes hands with a server under `conf`. Returns the backend and server that it used."""
        key = "ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem"
        request = f"req -x509 -subj /CN=check -out cert.pem -newkey {key}"
        self._run(request, "making a certificate", conf="[req]\ndistinguished_name = req\n")
        words = "s_server -unix socket -naccept 2 -www -cert cert.pem -key key.pem"
        failure = None
        with subprocess.Popen(
            [self.program, *words.split()],
            env=os.environ | {"OPENSSL_CONF": str(conf), "KEMPOOL_PROVIDER_TRACE": "1"},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as server:
            try:
                started = self._await_listening(server)
                if started:
                    self.shake_hands(group, "-unix", "socket")
                    if self._can_ask_again() and self.gets_classical(group, "-unix", "socket"):
                        failure = ProviderError(f"{DOWNGRADE}; {REMEDY}")
            except ProviderError as error:
                started, failure = True, error
            finally:
                server.kill()
            log = server.communicate()[1].decode(errors="replace")
        _check_loading(log, conf)
        if not started:
            raise ProviderError(f"OpenSSL does not start with {conf}: {_reason(log)}")
        return _verdict(log, group, failure)

    def _await_listening(self, server: "subprocess.Popen[bytes]") -> bool:
        assert server.stdout is not None
        said = b""
        while b"ACCEPT" not in said:
            if not select.select([server.stdout], [], [], self.seconds)[0]:
                raise ProviderError(f"OpenSSL did not start in {self.seconds:g} s")
            if not (more := os.read(server.stdout.fileno(), 4096)):
                return False
            said += more
        return True


def _reason(log: str) -> str:
    """The provider's own log line if there is one, and otherwise OpenSSL's first error."""
    found = re.search(r"kempool provider: (?!trace)(.*)", log) or re.search(
        r":error:\w+:[^:]*:[^:]*:(.*)", log
    )
    text = found[1] if found else log.strip().partition("\n")[0]
    return re.sub(r":[\w./]+\.c:\d+:?", ": ", text).strip(": ") or "no reason given"


def _check_loading(log: str, conf: Path) -> None:
    start, loaded, rest = log.partition("kempool provider: trace: loaded")
    known = rest.partition("\n")[0].split()
    if known and (unknown := spelling.unknown_settings(conf, known)):
        raise ProviderError(f"{conf}: {'; '.join(unknown)}")
    if complaint := re.search(r"kempool provider: (?!counters)(.*)", start):
        raise ProviderError(f"the provider refuses its settings: {complaint[1]}")
    if not loaded:
        cause = f" ({_reason(log)})" if log.strip() else ""
        raise ProviderError(
            f"OpenSSL did not load the provider{cause}: check `module` and `activate`"
        )


def _verdict(log: str, group: str, failure: ProviderError | None) -> tuple[str, str]:
    traced = re.search(rf"kempool provider: trace: {group} encap (\w+) ?(.*)", log)
    if traced is None:
        if failure is not None:
            raise ProviderError(f"{failure}\nIs {group} in Groups?")
        raise ProviderError(
            "the handshake worked, but OpenSSL used its own ML-KEM and not the provider.\n"
            "Set `default_properties = ?provider=kempool`."
        )
    place, detail = traced.groups()
    if place == "local":
        raise ProviderError("the provider is in use, but in local mode, so it calls no server")
    if place != "service":
        raise ProviderError(f"the provider is in use, but no server answered it: {detail}")
    if failure is not None:
        raise failure
    backend, _, server = detail.partition(" ")
    return backend.lower(), server


def _total(text: str, name: str, labels: dict[str, str]) -> float:
    from prometheus_client.parser import text_string_to_metric_families

    try:
        families = list(text_string_to_metric_families(text))
    except ValueError:
        families = []
    if not any(f"{family.name}_total" == name for family in families):
        raise ProviderError(f"found no metric {name}")
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def provider_count(counters: Path) -> Callable[[], float]:
    """Reads how many encapsulations a terminator's provider has had answered."""

    def read() -> float:
        if not counters.exists():
            raise ProviderError(
                f"{counters} does not exist, though the provider creates its counters as it loads. "
                "Start the terminator with OPENSSL_CONF set to a file that names them."
            )
        with counters.open(errors="replace") as file:
            text = file.read(_MAX_METRICS_BYTES)
        labels = {"operation": "encap", "outcome": "service"}
        return _total(text, "kempool_provider_operations_total", labels)

    return read


def service_count(http: str, group: str, seconds: float) -> Callable[[], float]:
    """Reads how many a server has answered. That is evidence only if it has no other callers."""

    def read() -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{http}/metrics", timeout=seconds) as reply:
                text = reply.read(_MAX_METRICS_BYTES).decode(errors="replace")
        except (OSError, ValueError) as error:
            raise ProviderError(
                f"cannot read the server's metrics at {http}: {getattr(error, 'reason', error)}.\n"
                "Name its HTTP port with --http, or the provider's file with --counters."
            ) from None
        labels = {"algorithm": config.GROUPS[group], "operation": "encap", "outcome": "ok"}
        return _total(text, "kempool_operations_total", labels)

    before = read()
    time.sleep(_QUIET_SECONDS)
    if read() != before:
        raise ProviderError(
            "the server has other callers, so its count would prove nothing.\n"
            "Name the provider's own file with --counters."
        )
    return read


def probe(openssl: Openssl, group: str, terminator: str, count: Callable[[], float]) -> None:
    """Shakes hands with a running terminator, and requires the count to rise."""
    before = count()
    openssl.shake_hands(group, "-connect", terminator)
    if count() <= before:
        raise ProviderError(
            f"{terminator} speaks {group}, but no server answered for that handshake.\n"
            "Is OPENSSL_CONF set for it? If so, its error log says why the provider fell back."
        )
