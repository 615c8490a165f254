"""Work begun a bounded amount ahead of the one who takes it in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
MOST_ITEMS = 48


@dataclass(frozen=True)
class Stage(Generic[Item]):
    start: Callable[[Item], int]  # does not wait; returns a weight, or 0 if nothing is to wait for
    finish: Callable[[Item], None]
    budget: int  # for all started items
    threads: int = 0  # that run `finish`; with none, the taker does

    def __call__(self, items: Iterable[Item], gently: bool) -> Generator[Item, None, None]:
        """Yield the finished items.

        `gently` is for a taker who may soon have enough: one at first, more as they are taken.
        """
        started: deque[tuple[Item, int, Future[None] | None]] = deque()
        load = taken = 0
        pool = ThreadPoolExecutor(self.threads, "hubspark-parquet") if self.threads else None

        def oldest() -> Item:
            nonlocal load, taken
            item, size, future = started.popleft()
            self.finish(item) if future is None else future.result()
            load, taken = load - size, taken + 1
            return item

        try:
            for item in items:
                size = self.start(item)
                future = pool.submit(self.finish, item) if pool and size else None
                started.append((item, size, future))
                load += size
                most = min(1 + taken // 2, MOST_ITEMS) if gently else MOST_ITEMS
                while started and (load >= self.budget or len(started) >= most or not load):
                    yield oldest()
            while started:
                yield oldest()
        finally:
            if pool:
                pool.shutdown(wait=False, cancel_futures=True)
