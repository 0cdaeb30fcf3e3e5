"""A server with a policy and stand-in boards, with or without mutual TLS on both of its sides."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from _serving import ENVIRONMENT, KEMPOOL, Server, cpu_seconds, loadtest, serve
from prometheus_client.parser import text_string_to_metric_families

import kempool

#: So many that no batch holds one twice, since a board is sent each of a batch's keys only once.
KEYS = 2048
_POLICY = 'grants = [{ who = "loopback", allow = ["raw.*", "board.view"] }]\n'
_READY_SECONDS = 120


@dataclass(frozen=True)
class Rig:
    server: Server
    tls: kempool.Tls | None

    def load(self, flags: str) -> dict[str, Any]:
        """The load tester's result, with the server's CPU time for an operation as `server_us`."""
        words = ["--server", self.server.address, "--keys", str(KEYS), "--max-errors", "0"]
        if tls := self.tls:
            words += [f"--ca={tls.ca}", f"--cert={tls.certificate}", f"--cert-key={tls.key}"]
        before = self.cpu_seconds()
        result = loadtest(*words, "--timeout", "60s", *flags.split(), warnings=False)
        return {**result, "server_us": (self.cpu_seconds() - before) / result["succeeded"] * 1e6}

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.server.process.pid)

    def shared_seconds(self) -> float:
        with urllib.request.urlopen(f"http://{self.server.http}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        [family] = (it for it in families if it.name == "kempool_shared_state_seconds")
        return family.samples[0].value

    def megabytes(self) -> float:
        return psutil.Process(self.server.process.pid).memory_info().rss / 1e6


@contextlib.contextmanager
def stand_ins(
    boards: int, speed: Mapping[str, float], *, tls: bool = False, computed: bool = False
) -> Iterator[Rig]:
    """`speed` has options of `stand-in-boards`. The server checks its usual share of computed
    answers, and no replayed ones, since those are wrong."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    answers = "computed" if computed else "replayed"
    options: dict[str, object] = {"boards": boards, "answers": answers, **speed}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if tls:
            command = [KEMPOOL, "pki", "init", str(folder)]
            subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
            options["tls"], flags = folder, ["--config", f"{folder}/kempool.toml"]
            flags += ["--data-dir", f"{folder}/data"]  # Where its key store is.
            admin = kempool.Tls(folder / "ca.pem", folder / "admin.pem", folder / "admin.key")
        else:
            (folder / "policy.toml").write_text(_POLICY)
            flags, admin = ["--policy", f"{folder}/policy.toml"], None

        settings = {"KEMPOOL_BOARDS": stack.enter_context(_boards(options))}
        if not computed:
            settings["KEMPOOL_POOL_CHECKED_SHARE"] = "0%"
        rig = Rig(stack.enter_context(serve(*flags, env=settings)), admin)
        _wait_until_ready(rig, boards)
        yield rig


@contextlib.contextmanager
def _boards(options: Mapping[str, object]) -> Iterator[str]:
    program = Path(os.environ.get("CARGO_TARGET_DIR", "target"), "release/stand-in-boards")
    if not program.exists():
        sys.exit(f"{program} is missing: `cargo build --release --workspace --bins` makes it")
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    with subprocess.Popen([program, *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip() or sys.exit("the stand-in boards did not start")
        finally:
            process.terminate()


def _wait_until_ready(rig: Rig, boards: int) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    with kempool.Client(rig.server.address, tls=rig.tls) as client:
        while (ready := sum(board.state == "ready" for board in client.boards())) < boards:
            if time.monotonic() > deadline:
                sys.exit(f"{ready} of {boards} boards are ready:\n{rig.server.log.read_text()}")
            time.sleep(0.2)
