"""Threads that share the tasks of compiled kernels without taking the GIL.

A tree is dozens of kernels of a few microseconds each, and waking a sleeping thread costs more
than one of them. So helpers poll a mailbox in compiled code, and sleep only after a pause in the
work. The caller takes tasks too and waits only for tasks in progress, never for a late helper.
numba's own ``prange`` layers do not survive ``fork`` or concurrent callers.
"""

import os
import sys
import threading
from typing import Any

import joblib
import numba
import numpy as np

from gpuboost._kernels.cpu.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_store,
    call_kernel,
    pointer_to,
)

# The mailbox. The two counters that threads write have a cache line each.
_ENTRY, _ARGUMENTS, _TASKS, _CLOSED, _UNCLAIMED, _FINISHED, _MAILBOX_SIZE = 0, 1, 2, 3, 8, 16, 24
# About half a millisecond: long enough to bridge the Python between two trees.
_IDLE_POLLS = 100
# Reads before each call to the system, which takes as long as a small task to come back.
_SPINS = 1 << 14

_yield_processor = numba.types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", numba.types.int32()
)


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``. The default obeys affinity, container limits and joblib's workers."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    available = joblib.cpu_count(only_physical_cores=True)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        available = min(available, int(limit))
    return max(available + 1 + (n_jobs or -1), 1)


@numba.njit(nogil=True, cache=True)
def _take_tasks(mailbox: Any) -> bool:
    """Run tasks until none is unclaimed, and say whether there were any."""
    worked = False
    while atomic_load(mailbox, _UNCLAIMED) > 0:
        ticket = atomic_add(mailbox, _UNCLAIMED, -1)
        if ticket > 0:
            # The kernel cannot change until this task is finished, so plain reads are safe.
            tasks = mailbox[_TASKS]
            call_kernel(mailbox[_ENTRY], tasks - ticket, tasks, mailbox[_ARGUMENTS])
            atomic_add(mailbox, _FINISHED, 1)
            worked = True
    return worked


@numba.njit(nogil=True, cache=True)
def _serve(cells: np.ndarray) -> None:
    mailbox = pointer_to(cells)
    idle_polls = 0
    while idle_polls < _IDLE_POLLS and atomic_load(mailbox, _CLOSED) == 0:
        idle_polls += 1
        for _ in range(_SPINS):
            if atomic_load(mailbox, _UNCLAIMED) > 0 and _take_tasks(mailbox):
                idle_polls = 0
                break
        if idle_polls > 0:
            _yield_processor()


@numba.njit(nogil=True, cache=True)
def _lead(cells: np.ndarray, program: np.ndarray) -> None:
    mailbox = pointer_to(cells)
    for step in range(len(program)):
        entry, arguments, tasks = program[step, 0], program[step, 1], program[step, 2]
        if tasks == 1:
            call_kernel(entry, 0, 1, arguments)
            continue
        mailbox[_ENTRY] = entry
        mailbox[_ARGUMENTS] = arguments
        mailbox[_TASKS] = tasks
        mailbox[_FINISHED] = 0
        # The caller always has the first task, and so finds its data in its cache.
        atomic_store(mailbox, _UNCLAIMED, tasks - 1)
        call_kernel(entry, 0, tasks, arguments)
        _take_tasks(mailbox)
        spins = 0
        while atomic_load(mailbox, _FINISHED) < tasks - 1:
            spins += 1
            if spins % _SPINS == 0:
                _yield_processor()


class Team:
    """The calling thread and its helpers, which start when first needed."""

    def __init__(self) -> None:
        self._mailbox = np.zeros(_MAILBOX_SIZE, np.int64)
        self._work_is_due = threading.Event()
        self._helpers: list[threading.Thread] = []

    @property
    def has_started(self) -> bool:
        return len(self._helpers) > 0

    def run(self, program: np.ndarray, threads: int, kept_alive: Any = None) -> None:
        """Run int64 rows of (entry point, address of arguments, tasks), one after another.

        Programs of single tasks leave the mailbox alone, so several threads may run them at once.
        """
        while len(self._helpers) < threads - 1:
            self._helpers.append(threading.Thread(target=self._help, name="gpuboost", daemon=True))
            self._helpers[-1].start()
        if threads > 1:
            self._work_is_due.set()
        _lead(self._mailbox, program)

    def close(self) -> None:
        self._mailbox[_CLOSED] = 1
        self._work_is_due.set()
        for helper in self._helpers:
            if helper.is_alive():
                helper.join()

    def _help(self) -> None:
        while not self._mailbox[_CLOSED]:
            self._work_is_due.wait()
            _serve(self._mailbox)
            self._work_is_due.clear()
        # The clear above may have undone the wake-up that `close` sent to the others.
        self._work_is_due.set()
