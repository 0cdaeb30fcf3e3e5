"""Loads a bitstream through pynq, with fresh metadata and without wearing out the SD card."""

from pathlib import Path

import pynq
from pynq.pl_server import global_state

from . import abi
from .errors import HardwareError

#: The kernel looks for a bitstream only under /lib/firmware, and only in init's mount namespace.
#: A private tmpfs would be hidden from it, but it does follow this link into /run.
FIRMWARE_LINK = Path("/lib/firmware/kempool-overlay.bin")
FIRMWARE_IN_RAM = Path("/run/kempool-agent/overlay.bin")


def load(bitstream: Path) -> pynq.MMIO:
    """Configures the FPGA and maps the shell's registers."""
    for path in (bitstream, bitstream.with_suffix(".hwh")):
        if not path.is_file():
            raise HardwareError(f"{path} is missing; a .bit and its .hwh must lie side by side")
    try:
        name = str(bitstream.absolute())
        has_fpga_manager = hasattr(pynq.Device.active_device, "BS_FPGA_MAN")
        overlay = _load_from_ram(name) if has_fpga_manager else pynq.Overlay(name)
    except HardwareError:
        raise
    except Exception as error:  # pynq and its parsers raise all sorts.
        advice = "A real board needs root, and XILINX_XRT set."
        if bitstream.suffix != ".bit":
            advice = "Its name must end in .bit, in lower case."
        raise HardwareError(f"pynq can't load {bitstream}: {error!r}. {advice}") from error
    shells = [ip for ip in overlay.ip_dict.values() if "kempool" in ip["type"]]
    if len(shells) != 1:
        raise HardwareError(f"{bitstream} must hold one kempool block, not {len(shells)}")
    return pynq.MMIO(shells[0]["phys_addr"], abi.REGISTER_BYTES)


def _load_from_ram(name: str) -> pynq.Overlay:
    """Left alone, pynq writes the bitstream to the card twice: as firmware, and in its cache.

    It still writes a few kilobytes to the working and temporary folders. Both belong to the whole
    process, so the agent's unit puts them in RAM.
    """
    _forget_last_overlay()
    overlay = pynq.Overlay(name, download=False)
    # pynq saves no metadata that has this mark, and writes no firmware that has a name already.
    overlay.parser._from_cache = True
    overlay.binfile_name = FIRMWARE_LINK.name
    if not FIRMWARE_LINK.is_symlink() or FIRMWARE_LINK.readlink() != FIRMWARE_IN_RAM:
        FIRMWARE_LINK.unlink(missing_ok=True)
        FIRMWARE_LINK.symlink_to(FIRMWARE_IN_RAM)
    FIRMWARE_IN_RAM.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        FIRMWARE_IN_RAM.write_bytes(overlay.parser.bin_data)
        overlay.download()
    finally:
        FIRMWARE_IN_RAM.unlink(missing_ok=True)
    return overlay


def _forget_last_overlay() -> None:
    """Removes what another program's load left in pynq's folder, which outlasts a reboot.

    pynq would reuse that metadata though the .hwh has changed. Version 3.0.1 would reuse it after
    any rebuild under the same name, and loads nothing once that .bit has been deleted.
    """
    # Version 3.1 takes a device's tag here, but files the board's own state under the default.
    global_state.clear_global_state()
    Path(global_state.STATE_DIR, "_current_metadata.pkl").unlink(missing_ok=True)
