"""A board's bundle, installed on a mock of its image whose Python runs under QEMU."""

import contextlib
import re
import shlex
import subprocess
import sys
import zipfile
from functools import cached_property

from arm_support import CORTEX_A9, CORTEX_A53, run_command
from testkit import mock_image
from testkit.serving import BIN, FIRST_START, PATIENCE, ROOT, environment, run, wait_until

#: Each board's processor, its image's pynq, and the native packages that its Python lacks.
BOARDS = {
    "pynq-z2": (CORTEX_A9, ["pynq==3.1.1", "pynqmetadata==0.1.9", "pynqutils==0.1.3"], []),
    "kv260": (
        CORTEX_A53,
        ["pynq==3.0.1", "pynqmetadata==0.1.2", "pynqutils==0.1.1"],
        ["cffi", "numpy"],
    ),
}
#: What pynq imports. It also asks for grpcio and protobuf, but uses them only in its remote mode.
_PYNQS_NEEDS = ["ipython", "nest-asyncio", "pycparser", "pydantic", "setuptools", "tqdm"]


class Board:
    """Each part is made when a test first asks for it."""

    def __init__(self, name, folder):
        self.name, self._folder = name, folder
        self.processor, self._pynq, self._native_packages = BOARDS[name]

    @cached_property
    def archive(self):
        archive = ROOT / f"dist/kempool-agent-{self.name}.tar.gz"
        archive.unlink(missing_ok=True)
        run_command(["make", "bundle", f"BOARD={self.name.title()}"], cwd=ROOT)
        return archive

    @cached_property
    def bundle(self):
        """The archive's folder, unpacked."""
        run_command(["tar", "-xzf", self.archive, "-C", self._folder])
        return self._folder / f"kempool-agent-{self.name}"

    @cached_property
    def native_files(self):
        """Every ELF file of the bundle, with those in its wheel."""
        [wheel] = self.bundle.glob("*.whl")
        with zipfile.ZipFile(wheel) as contents:
            contents.extractall(self._folder / "wheel")
        paths = [*self.bundle.rglob("*"), *(self._folder / "wheel").rglob("*")]
        return [path for path in paths if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]

    @cached_property
    def image(self):
        """With the agent installed."""
        image = mock_image.Image(self._folder / "image", self.name)
        venv = self.processor.make_venv(image.root / mock_image.VENV)
        pins = ["--constraint", ROOT / "accel/constraints/agent.txt"]
        venv.install(*pins, *_PYNQS_NEEDS, *self._native_packages)
        # pynq has no wheel, and its set-up script installs board files if it sees these variables.
        install = [
            "env",
            "-u",
            "BOARD",
            "-u",
            "PYNQ_JUPYTER_NOTEBOOKS",
            BIN / "uv",
            "--system-certs",
        ]
        install += ["pip", "install", "--no-deps", "--python", sys.executable]
        run_command([*install, "--target", venv.packages, *self._pynq])

        image.change_password()
        image.install(self.bundle, "--close")
        return image

    @property
    def python(self):
        return self.image.root / mock_image.PYTHON

    @property
    def command(self):
        return self.image.root / "usr/local/bin/kempool-agent"

    @cached_property
    def simulators(self):
        """A folder with the ML-KEM core, compiled for the board's processor."""
        prefix = run(ROOT / "accel/bootstrap.py", "--dev", program=sys.executable).stdout.strip()
        folder = self._folder / "simulators"
        export = [f"{prefix}/bin/python", "-m", "kempool_accel.virtual.export", folder, "mlkem"]
        compiler = shlex.join(self.processor.compiler("c++"))
        run_command(export, env={"CXX": compiler})
        return folder

    @contextlib.contextmanager
    def agent(self, command, folder):
        """Gives the address of the agent that the command starts, and expects a clean stop."""
        log = folder / "agent.log"
        settings = environment(PATH=self.image.environment["PATH"])
        with log.open("w") as file:
            process = subprocess.Popen(command, env=settings, cwd=folder, stdout=file, stderr=file)

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"^listening on (\S+)", log.read_text(), re.M)

        try:
            yield wait_until(listening, "the agent", FIRST_START)[1]
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            process.wait()
            print(log.read_text())
