"""A virtual board's agent under mutual TLS."""

import json
import subprocess

from testkit.serving import BIN, FIRST_START, PATIENCE, environment, wait_until


class Agent:
    """A `kempool-agent --virtual` process on a free port, which shows the certificate of `tls`."""

    def __init__(self, folder, tls, *options):
        self.tls, self._log_path = tls, folder / "agent.log"
        command = [BIN / "kempool-agent", "--virtual", "--listen", "127.0.0.1:0"]
        command += ["--cert", tls.certificate, "--cert-key", tls.key, "--client-ca", tls.ca]
        command += ["--exit-with-parent", *options]
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                command, env=environment(), stdout=subprocess.DEVNULL, stderr=log
            )
        try:
            self.address = wait_until(self._listening, "the agent", FIRST_START)[0]["address"]
        except BaseException:
            self._process.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        try:
            self._process.wait(PATIENCE)
        finally:
            self._process.kill()

    def _listening(self):
        assert self._process.poll() is None, self._log_path.read_text()
        return self.events("listening")

    def events(self, event, **fields):
        """The log's records of an event that have these fields."""
        lines = self._log_path.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [it for it in records if it["event"] == event and fields.items() <= it.items()]

    def wait_for(self, event, **fields):
        return wait_until(lambda: self.events(event, **fields), f"{event} {fields}")[-1]

    def replace(self, contents, *, accepted=True):
        """Rewrites files in place, and waits for the agent's verdict on them."""
        event = "tls_reloaded" if accepted else "tls_not_reloaded"
        before = len(self.events(event))
        for path, data in contents.items():
            path.write_bytes(data)
        return wait_until(lambda: self.events(event)[before:], event)[-1]
