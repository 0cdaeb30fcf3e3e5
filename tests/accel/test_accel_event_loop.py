"""The event loop that pynq asks for on every thread that loads a bitstream."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from kempool_accel.hardware import ensure_event_loop


def loop_of_a_new_thread():
    with ThreadPoolExecutor(1, initializer=ensure_event_loop) as thread:
        return thread.submit(asyncio.get_event_loop).result()


def test_threads_share_one_loop_until_someone_closes_it():
    first = loop_of_a_new_thread()
    assert loop_of_a_new_thread() is first
    first.close()
    assert not loop_of_a_new_thread().is_closed()
