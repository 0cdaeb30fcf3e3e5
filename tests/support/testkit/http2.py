"""Just enough of an HTTP/2 client to be a bad one: it sends what it may, and takes no reply."""

import contextlib
import selectors
import socket
import ssl
import struct
import time
from collections import deque
from pathlib import Path

from testkit.serving import PATIENCE

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW = 0, 1, 3, 4, 6, 8
_END, _END_HEADERS, _ACK, _INITIAL_WINDOW = 1, 4, 1, 4
_FRAME_BYTES, _FIRST_WINDOW, _WIDE_WINDOW = 16384, 65535, 1 << 30
_NOT_NOW = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
_QUIET_SECONDS = 0.5


def _frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def framed(message):
    return struct.pack(">BI", 0, len(message)) + message


def narrow_socket(address, tls=None):
    """A connection that takes little until it is read. `tls` is an `ssl.SSLContext`."""
    host, port = address.rsplit(":", 1)
    plain = socket.socket()
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    plain.settimeout(PATIENCE)
    plain.connect((host, int(port)))
    return tls.wrap_socket(plain, server_hostname=host) if tls else plain


class Deaf:
    """A connection that gives the server no room for replies. Refusals are headers, and do come.

    One that `reads` nothing gives the server wide windows, and lets its socket fill.
    """

    def __init__(self, address, frame_bytes=_FRAME_BYTES, *, tls=None, reads=True):
        self._frame_bytes, self.reads = frame_bytes, reads
        self.socket = narrow_socket(address, tls)
        self.socket.setblocking(False)
        self._out, self._in = bytearray(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), b""
        window = 0 if reads else _WIDE_WINDOW
        self._out += _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW, window))
        self._out += b"" if reads else _frame(_WINDOW, 0, 0, struct.pack(">I", window))
        self._unsent, self._credit, self._initial = deque(), {0: _FIRST_WINDOW}, _FIRST_WINDOW
        self.calls, self.answered, self.refused = 0, set(), set()

    def call(self, method, data, *, end=True, metadata=(), indexed=False):
        """`method` is a path, or one of KemService's. If `indexed`, it goes in HPACK's table."""
        path = method if "/" in method else f"/kempool.v1.KemService/{method}"
        stream, self.calls = 2 * self.calls + 1, self.calls + 1
        headers = {":method": "POST", ":scheme": "http", ":authority": "localhost"}
        headers |= {":path": path, "content-type": "application/grpc"} | dict(metadata)
        kinds = dict.fromkeys(headers, "\0") | ({":path": "\x40"} if indexed else {})
        block = "".join(f"{kinds[k]}{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items())
        self._out += _frame(_HEADERS, _END_HEADERS, stream, block.encode())
        if indexed:  # A frame of no known kind, so that the next call is in another read buffer.
            self._out += _frame(0xFF, 0, 0, bytes(_FRAME_BYTES))
        self._credit[stream] = 0
        self._unsent.append((stream, memoryview(data), end))

    def send(self):
        """Gives each call a turn. Returns whether anything is left that the socket did not take."""
        for _ in range(len(self._unsent) if len(self._out) < 1 << 20 else 0):
            stream, data, end = self._unsent.popleft()
            if stream in self.refused:
                continue
            room = min(self._credit[0], self._credit[stream] + self._initial, 8 * _FRAME_BYTES)
            while data and room > 0:
                size = min(len(data), room, self._frame_bytes)
                self._out += _frame(_DATA, _END * (end and size == len(data)), stream, data[:size])
                self._credit[0] -= size
                self._credit[stream] -= size
                data, room = data[size:], room - size
            if data:
                self._unsent.append((stream, data, end))
        busy = bool(self._out)
        try:
            del self._out[: self.socket.send(self._out) if busy else 0]
        except _NOT_NOW:
            return self.reads
        return busy

    def receive(self):
        """Returns whether anything came but pings, which a server goes on sending for ever."""
        heard = False
        with contextlib.suppress(*_NOT_NOW):
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionResetError("the server hung up")
            self._in += data
        while len(self._in) >= (end := 9 + int.from_bytes(self._in[:3], "big")):
            kind, flags, stream = struct.unpack_from(">BBI", self._in, 3)
            payload, self._in = self._in[9:end], self._in[end:]
            heard |= kind != _PING
            if kind == _WINDOW:
                self._credit[stream] += int.from_bytes(payload, "big")
            elif kind == _SETTINGS and not flags & _ACK:
                settings = dict(struct.iter_unpack(">HI", payload))
                self._initial = settings.get(_INITIAL_WINDOW, self._initial)
                self._out += _frame(_SETTINGS, _ACK, 0)
            elif kind == _PING and not flags & _ACK:
                self._out += _frame(_PING, _ACK, 0, payload)
                self.send()
            elif kind == _RESET or (kind == _HEADERS and flags & _END):
                self.refused.add(stream)
            elif kind == _HEADERS:
                self.answered.add(stream)
        return heard


def push(connections, done=lambda: True):
    """Sends until `done`, and until the server has stopped taking and saying anything."""
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            if connection.reads:
                selector.register(connection.socket, selectors.EVENT_READ, connection)
        quiet_since = time.monotonic()
        while True:
            busy = sum(connection.send() for connection in connections)
            ready = selector.select(0.001 if busy else _QUIET_SECONDS)
            heard = sum(key.data.receive() for key, _ in ready)
            if busy or heard:
                quiet_since = time.monotonic()
            elif time.monotonic() - quiet_since >= _QUIET_SECONDS and done():
                return


def unsent_bytes(*addresses):
    """What the kernel holds of the replies on a server's ports."""
    ports = tuple(f":{int(address.rsplit(':', 1)[1]):04X}" for address in addresses)
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(int(row[4].split(":")[0], 16) for row in rows if row[1].endswith(ports))
