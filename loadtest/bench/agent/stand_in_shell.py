"""An agent whose logic is a stand-in, so that its own CPU time can be told from a simulator's.

Takes `kempool-agent`'s arguments, with `--virtual`.
"""

import ctypes
import mmap
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from pynq.buffer import PynqBuffer

from kempool_accel import abi, toolchain
from kempool_accel.abi import Register
from kempool_accel.agent import cli
from kempool_accel.virtual import device
from kempool_accel.virtual.simulator import Port

_LAYOUT = {register.name: int(register) for register in Register} | {
    "ENTRY_BYTES": abi.RING_ENTRY.size,
    "BAD_DESCRIPTOR": int(abi.Status.BAD_DESCRIPTOR),
}


def _compile() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cpp")
    command = [*toolchain.cxx(), "-O2", "-shared", "-fPIC", str(source)]
    command += [f"-D{name}={value}" for name, value in _LAYOUT.items()]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-o", f"{folder}/shell.so"], check=True)
        return ctypes.CDLL(f"{folder}/shell.so")


class StandInShell(device.VirtualBoard):
    """As on a real board, a buffer is one piece of memory. Cache maintenance is an empty call."""

    def port(self, address: int) -> Port:
        library, registers = _compile(), (ctypes.c_uint32 * (abi.REGISTER_BYTES // 4))()
        for offset in range(Register.MAGIC, Register.STATUS, 4):
            registers[offset // 4] = self.simulator.read(offset)
        parts: list[Any] = [registers, library.shell_poll, library.shell_write]
        board, poll, write = (ctypes.cast(part, ctypes.c_void_p).value or 0 for part in parts)
        return Port(board, poll, write, parts)

    def allocate(self, shape: Any, dtype: Any, **_options: Any) -> Any:
        array = PynqBuffer(shape, dtype, buffer=mmap.mmap(-1, shape[0]), device=self)
        array.device_address = array.virtual_address
        return array

    def flush(self, allocation: Any, offset: int, _pointer: int, size: int) -> None:
        pass

    invalidate = flush


if __name__ == "__main__":
    device.VirtualBoard = StandInShell  # type: ignore[misc]
    cli.main()
