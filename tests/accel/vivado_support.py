"""Stand-ins for Vivado and for a container engine.

The first takes its pins, interfaces, properties and address blocks from two .hwh files that Vivado
itself wrote, which pynqmetadata ships: one for a Zynq-7000, and one for a Zynq UltraScale+.
"""

import functools
import importlib.metadata
import json
import re
import shlex
import shutil
import socketserver
import subprocess
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from xml.etree import ElementTree

from kempool_accel import toolchain

SCENE = {
    "version": "2024.1",
    "parts": ["xc7z020clg400-1", "xck26-sfvc784-2LV-c"],
    "setup": "0.412",
    "hold": "0.023",
    "pulse": "0.000000",
    "checkpoints": [],
    "refused": [],
    "failing": "",
    "hanging": "",
}

#: Each block, with the parts that have it.
_BLOCKS = {
    "processing_system7": "xc7z*",
    "zynq_ultra_ps_e": "xck26*",
    "axi_interconnect": "*",
    "proc_sys_reset": "*",
}
#: The property, and its least value, that gives a block the pins and interfaces of each pattern.
_SWITCHES = {
    "M_AXI_GP0": ("PCW_USE_M_AXI_GP0", 1),
    "S_AXI_HP0": ("PCW_USE_S_AXI_HP0", 1),
    "FCLK_CLK0": ("PCW_EN_CLK0_PORT", 1),
    "FCLK_RESET0_N": ("PCW_EN_RST0_PORT", 1),
    "M_AXI_HPM0_FPD|maxihpm0": ("PSU__USE__M_AXI_GP0", 1),
    "M_AXI_HPM1_FPD|maxihpm1": ("PSU__USE__M_AXI_GP1", 1),
    "S_AXI_HP2_FPD|saxihp2": ("PSU__USE__S_AXI_GP4", 1),
    "pl_clk0": ("PSU__FPGA_PL0_ENABLE", 1),
    "M01_": ("NUM_MI", 2),
}
#: What Vivado's own designs leave unconnected.
_TIED_OFF = ["aux_reset_in", "mb_debug_sys_rst", "dcm_locked", "S_AXI_HP0_FIFO_CTRL", "GPIO_0"]


def _tcl(value):
    if isinstance(value, dict):
        value = [part for item in value.items() for part in item]
    if isinstance(value, list):
        return "{" + " ".join(map(_tcl, value)) + "}"
    return f"{{{value}}}"


def _switch(name):
    rules = (rule for pattern, rule in _SWITCHES.items() if re.match(pattern, name))
    return next(([f"CONFIG.{switch}", least] for switch, least in rules), [])


def _block(module, system):
    values = {p.get("NAME"): p.get("VALUE") for p in module.find("PARAMETERS")}
    # The script must ask for every port that it uses.
    values |= {name: least - 1 for name, least in _SWITCHES.values() if name in values}
    in_buses = {port.get("PHYSICAL") for port in module.iter("PORTMAP")}
    segments = {
        f"{block.get('INTERFACE')}/{block.get('NAME')}": block.get("RANGE")
        for block in module.iter("ADDRESSBLOCK")
    } or {
        f"{seen.get('SLAVEBUSINTERFACE')}/{seen.get('ADDRESSBLOCK')}": int(seen.get("HIGHVALUE"), 0)
        + 1
        for seen in system.iter("MEMRANGE")
        if seen.get("INSTANCE") == module.get("INSTANCE")
    }
    return {
        "vlnv": module.get("VLNV"),
        "parts": _BLOCKS[module.get("MODTYPE")],
        "parameters": {f"CONFIG.{name}": value for name, value in values.items()},
        "pins": {
            name: [pin.get("DIR"), pin.get("SIGIS"), _switch(name)]
            for pin in module.iter("PORT")
            if (name := pin.get("NAME")) not in in_buses
        },
        "interfaces": {
            bus.get("NAME"): [
                "MASTER" if bus.get("TYPE") in ("MASTER", "INITIATOR") else "SLAVE",
                _switch(bus.get("NAME")),
            ]
            for bus in module.iter("BUSINTERFACE")
        },
        "segments": segments,
        "spaces": ["Data"] * (module.get("IS_PL") == "FALSE"),
    }


@functools.cache
def _catalogue():
    blocks, pads = {}, {}
    package = importlib.metadata.distribution("pynqmetadata")
    for name in "resizer", "rfsoc_sam":
        system = ElementTree.parse(package.locate_file(f"pynqmetadata/tests/hwhs/{name}.hwh"))
        for module in system.iter("MODULE"):
            if module.get("MODTYPE") in _BLOCKS and module.get("VLNV") not in blocks:
                blocks[module.get("VLNV")] = _block(module, system)
                pads |= {bus.get("NAME"): bus.get("VLNV") for bus in module.iter("BUSINTERFACE")}
    return f"set catalogue {_tcl(blocks)}\nset pads {_tcl(pads)}\nset tied_off {_tcl(_TIED_OFF)}\n"


def install_vivado(folder, **scene):
    """Puts a `vivado` into the folder. `scene` overrides what it finds."""
    folder.mkdir(exist_ok=True)
    tclsh = shutil.which("tclsh") or toolchain.tool("python").with_name("tclsh")
    (setting := folder / "scene.tcl").write_text(f"{_catalogue()}set scene {_tcl(SCENE | scene)}\n")
    command = [tclsh, Path(__file__).with_name("vivado_stand_in.tcl"), setting]
    (program := folder / "vivado").write_text(
        f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'
    )
    program.chmod(0o755)
    return program


class Engine(socketserver.ThreadingUnixStreamServer):
    """Answers the Docker SDK. Its one image is `IMAGE`, whose containers run `program`."""

    IMAGE = "ours/vivado:2024.1"

    def __init__(self, socket, program):
        super().__init__(str(socket), _EngineHandler)
        self.program, self.requests, self.created, self.done = program, [], None, None


class _EngineHandler(BaseHTTPRequestHandler):
    def answer(self):
        engine = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {re.sub(r'^/v[0-9.]+/|[?].*|^/', '', self.path)}"
        engine.requests.append(request)
        status, reply = 200, {}
        if request == "GET version":
            reply = {"ApiVersion": "1.45"}
        elif request == "POST containers/create":
            engine.created, reply = json.loads(body), {"Id": "c1"}
            if (image := engine.created["Image"]) != engine.IMAGE:
                status, reply = 404, {"message": f"No such image: {image}"}
        elif request == "GET containers/c1/json":
            reply = {"Id": "c1", "Config": {"Tty": False}}
        elif request == "POST containers/c1/start":
            [mount] = engine.created["HostConfig"]["Mounts"]
            name, *arguments = engine.created["Cmd"]
            if name == engine.program.name and mount["Target"] == engine.created["WorkingDir"]:
                command = [engine.program, *arguments]
                engine.done = subprocess.run(command, cwd=mount["Source"], capture_output=True)
            else:
                status, reply = 400, {"message": f"exec: {name}: executable file not found"}
        elif request == "GET containers/c1/logs":
            # Frames of seven bytes, so that none is a whole line.
            text = engine.done.stdout + engine.done.stderr
            parts = [text[at : at + 7] for at in range(0, len(text), 7)]
            reply = b"".join(b"\1\0\0\0" + len(part).to_bytes(4, "big") + part for part in parts)
        elif request == "POST containers/c1/wait":
            reply = {"StatusCode": engine.done.returncode}
        elif request != "DELETE containers/c1":
            status, reply = 500, {"message": f"unexpected: {request}"}
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass
