"""The server's CPU for `Decrypt` of 1 KiB, over `Decapsulate` with the same stored key. Both go in
batches, in turns within one run. Exits with 1 if a ratio misses its limit."""

import os
import statistics
import sys
import time
from collections.abc import Sequence

from _serving import Server, serve

import kempool

BATCH, BATCHES, ROUNDS = 256, 8, 15
MAX_RATIO = 1.4

Work = Sequence[kempool.Operation[object]]


def microseconds(server: Server, client: kempool.Client, work: Work) -> float:
    clock = ~server.process.pid << 3 | 2  # Its CPU clock, as clock_getcpuclockid gives it.
    before = time.clock_gettime_ns(clock)
    for _ in range(BATCHES):
        for result in client.batch(work):
            if isinstance(result, kempool.KempoolError):
                raise result
    return (time.clock_gettime_ns(clock) - before) / 1e3 / BATCHES / len(work)


def main() -> None:
    print(f"\nServer CPU for an item, in batches of {BATCH} (host); limit: {MAX_RATIO}\n")
    print("| Key | `Decapsulate`, µs | `Decrypt` of 1 KiB, µs | Ratio |\n" + "|---" * 4 + "|")
    within = True
    with (
        serve("--dev", "--virtual-boards", "0") as server,
        kempool.Client(server.address) as client,
    ):
        for name in ("ML-KEM-512", "ML-KEM-768", "ML-KEM-1024", "X-Wing"):
            client.create_key(name, name)
            sent = (client.encapsulate_by_name(name).ciphertext for _ in range(BATCH))
            decaps = [kempool.DecapsulateByName(name, 1, ciphertext) for ciphertext in sent]
            sealed = (client.encrypt(name, os.urandom(1024), aad=b"row") for _ in range(BATCH))
            decrypts = [kempool.Decrypt(name, each.ciphertext, aad=b"row") for each in sealed]
            pairs = [
                (microseconds(server, client, decaps), microseconds(server, client, decrypts))
                for _ in range(ROUNDS)
            ]
            decap, decrypt = map(statistics.median, zip(*pairs, strict=True))
            ratio = statistics.median(ours / base for base, ours in pairs)
            print(f"| {name} | {decap:.1f} | {decrypt:.1f} | {ratio:.2f} |", flush=True)
            within &= ratio <= MAX_RATIO
    sys.exit(not within)


if __name__ == "__main__":
    main()
