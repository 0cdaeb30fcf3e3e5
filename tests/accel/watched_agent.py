"""`watched_agent.py RECORD AGENT ARGUMENT...` runs the agent, and watches what Python it runs.

On SIGUSR1 it writes to RECORD, for the time since the last: the functions that the agent's two
threads have called, how many threads are known to Python, and how many have become known. No thread
can run Python without that, however briefly. The main thread only waits for signals.
"""

import ctypes
import json
import signal
import sys
import threading
from pathlib import Path

from kempool_accel.agent import cli
from kempool_accel.hardware import Hardware

python = ctypes.pythonapi
python.PyThreadState_Get.restype = ctypes.c_void_p
python.PyThreadState_GetID.argtypes = [ctypes.c_void_p]
python.PyThreadState_GetID.restype = ctypes.c_uint64
python.PyInterpreterState_Main.restype = ctypes.c_void_p
for walk in python.PyInterpreterState_ThreadHead, python.PyThreadState_Next:
    walk.argtypes, walk.restype = [ctypes.c_void_p], ctypes.c_void_p

record, allocate = Path(sys.argv[1]), Hardware.allocate
calls, thread_ids = [], [0]


def note(frame, event, argument):
    if event in ("call", "c_call") and frame.f_code.co_filename != __file__:
        calls.append(frame.f_code.co_name if event == "call" else argument.__name__)


def allocate_and_watch(hardware, size, cached):
    """Only a thread itself can turn watching on, so each does that at its first flush."""
    dma = allocate(hardware, size, cached)

    def flush(size):
        sys.setprofile(note)
        dma.flush(size)

    return dma._replace(flush=flush)


def count_threads():
    count, state = 0, python.PyInterpreterState_ThreadHead(python.PyInterpreterState_Main())
    while state:
        count, state = count + 1, python.PyThreadState_Next(state)
    return count


def report(_number, _frame):
    threads = count_threads()
    # Python numbers the threads that it comes to know, so a new one shows how many came before it.
    marker = threading.Thread(
        target=lambda: thread_ids.append(python.PyThreadState_GetID(python.PyThreadState_Get()))
    )
    marker.start()
    marker.join()
    new_threads = thread_ids[-1] - thread_ids[-2] - 1
    draft = record.with_suffix(".draft")
    draft.write_text(json.dumps({"calls": calls, "threads": threads, "new_threads": new_threads}))
    calls.clear()
    draft.rename(record)


Hardware.allocate = allocate_and_watch
signal.signal(signal.SIGUSR1, report)
del sys.argv[:2]
cli.main()
