import signal

import pytest

import kempool
from kempool import _native
from testkit.clients import Awaited
from testkit.fixtures import board, client, here, many_files, placement, server  # noqa: F401


@pytest.fixture
def below_api(request, placement):  # noqa: F811
    """Runs jobs on the placement's backend, past the server and its checks."""
    if placement == "software":
        return _native.run_in_software
    address = request.getfixturevalue("board").address
    return lambda jobs: _native.run_on_board(address, jobs).results


@pytest.fixture(params=[kempool.Client, Awaited])
def connect(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def usual_signals():
    """Under nohup, or in the background of a script, these would be inherited as ignored."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
