"""One pool of worker threads, under which BLAS keeps to a single thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache, reduce
from itertools import islice
from typing import Any, Generic, TypeVar, cast

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

SHARDS = 16
"""Work is cut the same way for any number of threads, so that every run rounds the same way."""


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="gradfit")


class _BlasLimit:
    """Holds BLAS to one thread for as long as any fit asks, then restores the user's setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads = 1
        self._restore = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Gives the number of threads that the user allows BLAS, which the pool takes over."""
        with self._lock:
            if self._holders == 0:
                allowed = [library["num_threads"] for library in _blas().info()]
                self._threads = min(allowed, default=os.cpu_count() or 1)
                self._restore.enter_context(_blas().limit(limits=1))
            self._holders += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._restore.close()


serial_blas = _BlasLimit()


class _OrderedTotal(Generic[Result]):
    """Combines results by their numbers, in whatever order they come, and holds few at once."""

    def __init__(self, combine: Callable[[Result, Result], Result]) -> None:
        self._combine, self._lock = combine, threading.Lock()
        self._early: dict[int, Result] = {}
        self._due = 0

    def add(self, number: int, result: Result) -> None:
        with self._lock:
            self._early[number] = result
            while self._due in self._early:
                result = self._early.pop(self._due)
                self.value: Result = self._combine(self.value, result) if self._due else result
                self._due += 1


def map_reduce(
    kernel: Callable[[Item], Result],
    combine: Callable[[Result, Result], Result],
    items: Sequence[Item],
) -> Result:
    """Apply `kernel` to the items, and combine the results in a fixed order.

    The caller works beside the pool: were it to wait, each result would wake it to take a core.
    """
    if len(items) == 1:
        return kernel(items[0])
    n, count = len(items), min(SHARDS, len(items))
    waiting, total = iter(range(count)), _OrderedTotal(combine)
    errors: dict[int, BaseException] = {}

    def work() -> None:
        for k in waiting:
            try:
                shard = range(n * k // count, n * (k + 1) // count)
                total.add(k, reduce(combine, (kernel(items[i]) for i in shard)))
            except BaseException as error:
                errors[k if isinstance(error, Exception) else -1] = error
                deque(waiting, maxlen=0)

    with serial_blas() as threads:
        pool, on_error = _pool(threads, os.getpid()), cast(Any, np.geterr())
        helpers = [
            pool.submit(np.errstate(**on_error)(work)) for _ in range(min(threads, count) - 1)
        ]
        work()
        wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]  # Ctrl-C, or else the fault in the earliest rows
    return total.value


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before it is in use."""
    context = copy_context()
    with ThreadPoolExecutor(1, thread_name_prefix="gradfit-reader") as reader:
        coming = reader.submit(context.run, lambda: list(islice(items, 1)))
        while made := coming.result():
            coming = reader.submit(context.run, lambda: list(islice(items, 1)))
            yield made.pop()
