import pynq
import pytest

from accel_support import ECHO, Driver, small_limits
from kempool_accel import design
from kempool_accel.virtual.build import build
from kempool_accel.virtual.device import VirtualBoard
from kempool_accel.virtual.simulator import Poll


class TappedBoard(VirtualBoard):
    """The registers in `fixed` read a fixed value, as a faulty or foreign bitstream's would."""

    def __init__(self, bitstream, **options):
        super().__init__(bitstream, **options)
        self.fixed, self.reads = {}, 0

    def port(self, address):
        port = super().port(address)
        forward = Poll(port.poll)

        def poll(board, offset, value, cycles):
            self.reads += 1
            failure = forward(board, offset, value, cycles)
            value[0] = self.fixed.get(offset, value[0])
            return failure

        return port.through(poll=poll)


@pytest.fixture(scope="session")
def echo_build():
    return build(design.resolve(ECHO))


@pytest.fixture
def plug_in(request):
    """Makes a new virtual board pynq's active device."""

    def plug_in(built=None, board=VirtualBoard, **options):
        built = built or request.getfixturevalue("echo_build")
        device = board(built.bitstream, **options)
        pynq.Device.active_device = device
        return device

    return plug_in


@pytest.fixture
def device(plug_in):
    return plug_in(board=TappedBoard)


@pytest.fixture
def open_driver():
    """Opens a driver on the active device."""
    return lambda **limits: Driver(pynq.Device.active_device.bitstream, small_limits(**limits))


@pytest.fixture
def driver(device, open_driver):
    return open_driver()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEMPOOL_CACHE_DIR", str(tmp_path / "a cache"))
    return tmp_path / "a cache"
