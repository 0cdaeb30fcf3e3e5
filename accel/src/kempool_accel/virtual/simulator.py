"""One running instance of a compiled simulator. ctypes releases the GIL while it is clocked."""

import ctypes
import os
import weakref
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import HardwareError

_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "board_open": (c_void_p, [c_uint32, c_bool, c_char_p]),
    "board_close": (None, [c_void_p]),
    "board_cycles": (c_uint64, [c_void_p]),
    "board_map": (c_char_p, [c_void_p, c_uint64, c_void_p, c_uint64]),
    "board_reset": (c_char_p, [c_void_p]),
    "board_poll": (c_char_p, [c_void_p, c_uint32, c_void_p, c_uint32]),
    "board_write": (c_char_p, [c_void_p, c_uint32, c_uint32]),
}

#: The types of `board_poll` and `board_write`. Each returns null, or why the board has stopped.
Poll = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_uint32, ctypes.POINTER(c_uint32), c_uint32)
Write = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_uint32, c_uint32)


class Port(NamedTuple):
    """The shell's registers, as C functions that the driver calls with no Python between."""

    #: The functions' first argument, and then their addresses.
    board: int
    poll: int
    write: int
    #: Keeps all three valid.
    owner: object

    def through(self, poll: Any = None, write: Any = None) -> "Port":
        """A port with Python functions of the types `Poll` and `Write` in place of these."""
        polling, writing = Poll(poll or self.poll), Write(write or self.write)
        return Port(self.board, _address(polling), _address(writing), (self, polling, writing))


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


class Simulator:
    """`seed` sets the initial contents of registers and RAM, and the DRAM's `stalls` if any.

    A library that was built with traces needs a `trace` file, and no other takes one.
    Once the hardware breaks a rule of the bus, every call raises a `HardwareError` naming it.
    """

    def __init__(self, library: Path, seed: int, stalls: bool, trace: Path | None) -> None:
        try:
            self._library = ctypes.CDLL(str(library.absolute()))
        except OSError as error:
            raise HardwareError(f"can't start the simulator: {error}") from error
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self._board = self._library.board_open(seed % (2**31 - 1), stalls, os.fsencode(trace or ""))
        # Not at exit, when another thread may still be clocking it.
        weakref.finalize(self, self._library.board_close, self._board).atexit = False
        self._memories: list[ctypes.Array[ctypes.c_char]] = []

    @property
    def port(self) -> Port:
        functions = self._library.board_poll, self._library.board_write
        return Port(self._board, _address(functions[0]), _address(functions[1]), self)

    @property
    def cycles(self) -> int:
        return int(self._library.board_cycles(self._board))

    def map(self, address: int, memory: bytearray) -> None:
        """Lets the hardware read and write `memory` at `address`."""
        self._memories.append((ctypes.c_char * len(memory)).from_buffer(memory))
        self._call("board_map", address, self._memories[-1], len(memory))

    def reset(self) -> None:
        self._call("board_reset")

    def write(self, offset: int, value: int) -> None:
        self._call("board_write", offset, value)

    def read(self, offset: int) -> int:
        return self.poll(offset, 0, 0)

    def poll(self, offset: int, old: int, cycles: int) -> int:
        """Reads a register until it differs from `old`, or `cycles` have passed."""
        value = c_uint32(old)
        self._call("board_poll", offset, ctypes.byref(value), cycles)
        return value.value

    def _call(self, function: str, *arguments: object) -> None:
        if failure := getattr(self._library, function)(self._board, *arguments):
            raise HardwareError(f"the virtual board stopped: {failure.decode()}")
