"""An installation without --dev, and what can befall it."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import kempool
from keys_support import OLD, settings
from testkit.serving import PATIENCE, Server, run

DAY = 24 * 3600


class Site(contextlib.ExitStack):
    """Servers on one database. Each has a folder of its own, and all have one wall clock."""

    def __init__(self, folder, database, **store_settings):
        super().__init__()
        self.folder, self.database = folder, database
        self.ring = folder / "ring"
        self.ring.write_text(f"{OLD}\n")
        self.variables = settings(database, **{"CACHE_LEASE": "1s", **store_settings})
        del self.variables["KEMPOOL_STORE_MASTER_KEY"]
        self.variables["KEMPOOL_STORE_MASTER_KEY_FILE"] = str(self.ring)

    def command(self, *words, host="a", **options):
        """`kempool store`, on the host of that server."""
        data = self.folder / host / "data"
        return run("store", *words, "--data-dir", data, env=self.variables, **options)

    def start(self, host="a", **variables):
        """The server's own user has its rights on a Unix socket."""
        folder = self.folder / host
        folder.mkdir(exist_ok=True)
        listen = ["--listen", "unix:grpc", "--http", "127.0.0.1:0"]
        server = self.enter_context(Server(folder, listen=listen, env=self.variables | variables))
        server.client.close()
        server.client = kempool.Client(f"unix:{folder}/grpc", timeout=PATIENCE)
        return server

    def lose_folder(self, host="a"):
        shutil.rmtree(self.folder / host / "data", ignore_errors=True)

    def allow_a_wrong_clock(self):
        """For the servers that start from now on."""
        library, source = self.folder / "clock.so", Path(__file__).with_name("wrong_clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        (self.folder / "clock").write_bytes(bytes(8))
        self.variables |= {"LD_PRELOAD": str(library), "WRONG_CLOCK": str(self.folder / "clock")}

    def set_clock(self, seconds_fast):
        with (self.folder / "clock").open("r+b") as file:
            file.write(seconds_fast.to_bytes(8, sys.byteorder, signed=True))


def kill(server):
    server.process.kill()
    server.process.wait()
