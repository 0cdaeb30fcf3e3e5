"""The driver, the agent and the API on each pynq that the stock images have."""

import os
import subprocess
import sys

import pytest

from accel_support import REPO

#: The rest of the tests run on 3.1.2.
IMAGES = {
    "Kria-PYNQ": ["pynq==3.0.1", "pynqmetadata==0.1.2", "pynqutils==0.1.1"],
    "PYNQ 3.1": ["pynq==3.1.1", "pynqmetadata==0.1.9"],
}
TESTS = [f"tests/accel/test_accel_{name}.py" for name in ("driver", "buffers", "api", "overlay")]


@pytest.mark.full
@pytest.mark.parametrize("image", IMAGES)
def test_the_images_own_pynq(tmp_path, image):
    """Its packages go in front of this environment's."""
    environment = {k: v for k, v in os.environ.items() if k not in ("BOARD", "XILINX_XRT")}
    install = [sys.executable, "-m", "uv", "--system-certs", "pip", "install", "--no-deps"]
    install += ["--python", sys.executable, "--target", tmp_path, *IMAGES[image]]
    subprocess.run(install, env=environment, check=True)

    options = {"env": environment | {"PYTHONPATH": str(tmp_path)}, "cwd": REPO, "check": True}
    script = f"import pynq; assert pynq.__file__.startswith({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", script], **options)
    subprocess.run([sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", *TESTS], **options)
