"""Settings of the interpreter and the C library that keep a strained server quick and small."""

import ctypes
import gc
import os
import platform
import sys
import threading

_M_MMAP_THRESHOLD = -3


def tune() -> None:
    # What is here now stays for good, so the collector need not walk through it while a pod waits.
    gc.collect()
    gc.freeze()
    sys.setswitchinterval(0.0005)  # How long a slow review in its thread keeps the others waiting, at each turn.
    if platform.libc_ver()[0] == "glibc":
        # uvloop gives each TLS connection 256 KiB, and touches little of it. Unless the threshold is fixed, glibc soon
        # serves those from used memory, and each then costs its full size.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


def yield_to_other_threads() -> None:
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
