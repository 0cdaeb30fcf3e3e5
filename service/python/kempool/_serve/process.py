"""What a process that serves until a signal needs."""

import os
import resource
import signal
from collections.abc import Callable


def catch_signals() -> Callable[[], signal.Signals]:
    """From now on the signals to stop are only noted. Returns a function that waits for one."""
    # Unlike a handler, a pipe wakes the main thread whichever thread the signal was given to.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    # Under nohup, SIGHUP is ignored, and must stay so.
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        signal.signal(number, lambda *_: None)
    return lambda: signal.Signals(os.read(reading, 1)[0])


def raise_file_limit() -> None:
    """Each connection takes a descriptor, and the usual soft limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
