"""A REST call leaves no copy of its secrets in the server, though its connection stays open."""

import base64
import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from testkit.programs import from_conda
from testkit.secured import Secured
from testkit.serving import PATIENCE, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root may read a server's memory")


def heap(pid):
    """Its writable memory, but for threads' stacks, each of which lies just above a guard page."""
    guard_end = None
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if " rw" in line and start != guard_end and "[stack]" not in line:
                yield from _resident(pid, memory, start, end)
            guard_end = end if " ---p" in line and end - start <= 1 << 16 else None


def _resident(pid, memory, start, end):
    """The allocator reserves a gigabyte, of which little has ever been touched."""
    page = os.sysconf("SC_PAGE_SIZE")
    with open(f"/proc/{pid}/pagemap", "rb") as pages:
        pages.seek(start // page * 8)
        flags = pages.read((end - start) // page * 8)[7::8]
    for found in re.finditer(rb"[\x40-\xff]+", flags):
        with contextlib.suppress(OSError):
            yield os.pread(memory.fileno(), len(found[0]) * page, start + found.start() * page)


@contextlib.contextmanager
def connection(server, is_secure):
    """A file to write to, and one to read from."""
    if is_secure:
        command = [from_conda("openssl"), "s_client", "-quiet", "-connect", server.https]
        command += ["-cert", server.admin.certificate, "-key", server.admin.key]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            try:
                yield client.stdin, client.stdout
            finally:
                client.kill()
    else:
        address = tuple(server.http.split(":"))
        with socket.create_connection(address, PATIENCE) as client, client.makefile("rwb") as file:
            yield file, file


@pytest.mark.parametrize("is_secure", [False, True], ids=["http", "https"])
def test_no_secret_of_a_rest_call_stays_in_the_heap(here, is_secure):
    with (
        Secured(here, {"who": "loopback", "allow": "raw.*"}) as server,
        connection(server, is_secure) as (writer, reader),
    ):

        def post(method, **fields):
            body = json.dumps({"algorithm": "ML-KEM-768", **fields})
            head = f"POST /v1/kem/{method} HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())
            writer.flush()
            head = b"".join(iter(lambda: reader.readline().strip(), b""))
            return json.loads(reader.read(int(re.search(rb"content-length: (\d+)", head)[1])))

        pair = post("keygen")
        sent = post("encapsulate", public_key=pair["public_key"])
        post("decapsulate", ciphertext=sent["ciphertext"], private_key=pair["private_key"])
        texts = pair["private_key"], sent["shared_secret"]
        forms = [it for text in texts for it in (text[:40].encode(), base64.b64decode(text)[:32])]

        def copies(*wanted):
            return [it for part in heap(server.process.pid) for it in wanted if it in part]

        assert copies(str(server.policy).encode()), "the search must be able to find something"
        wait_until(lambda: not copies(*forms), "the secrets to be wiped", seconds=10)
        assert post("keygen"), "the connection must still be open"
