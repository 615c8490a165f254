"""The threads that wait for ranges, shared by all the files that a process reads.

`concurrent.futures` would add a third to the CPU time of a small range, and hold up the exit.
"""

import functools
import os
import queue
import threading

from hubspark.hub.files import Reader

IN_FLIGHT = 256  # small ranges are bound by latency alone; readers bound the bytes


class Fetch:
    """`reader.read(start, end)`, begun in the background."""

    __slots__ = ("_done", "_outcome", "_work")
    _outcome: memoryview | Exception

    def __init__(self, reader: Reader, start: int, end: int) -> None:
        self._work: tuple[Reader, int, int] | None = (reader, start, end)
        self._done = threading.Lock()
        self._done.acquire()
        _fetchers().add(self)

    def run(self) -> None:
        try:
            work, self._work = self._work, None
            self._outcome = work[0].read(*work[1:]) if work else ValueError("it was cancelled")
        except Exception as error:
            self._outcome = error
        self._done.release()

    def cancel(self) -> None:
        """Drop it unless it has begun."""
        self._work = None

    def result(self) -> memoryview:
        with self._done:
            if isinstance(self._outcome, Exception):
                raise self._outcome
            return self._outcome


class _Fetchers:
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Fetch] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def add(self, fetch: Fetch) -> None:
        self._queue.put(fetch)
        with self._lock:
            self._unfinished += 1
            if self._threads >= min(self._unfinished, IN_FLIGHT):
                return
            self._threads += 1
        threading.Thread(target=self._serve, name="hubspark-fetch", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._queue.get().run()
            with self._lock:
                self._unfinished -= 1


_fetchers = functools.cache(_Fetchers)
os.register_at_fork(after_in_child=_fetchers.cache_clear)
