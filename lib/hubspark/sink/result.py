"""A job's result before it is computed: all that the writer knows of the job and of Spark."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from hubspark.sink.staged import Receipt
from hubspark.sink.task import Task
from hubspark.source.selection import Selection
from hubspark.source.splits import Split


class Compute(Protocol):
    def __call__(
        self,
        task: Task,
        done: Callable[[int, Receipt], None],
        splits: Sequence[Split] | None = None,
    ) -> None:
        """Run `task` on workers, once or more for each part of the result.

        `done` gets one receipt for each part's number, in the calling thread, as parts finish.
        With `splits`, which a row-by-row result allows, part N holds the rows of `splits[N]`.
        """


@dataclass(frozen=True)
class Result:
    job: str
    parameters: Mapping[str, Any]  # plain JSON values
    inputs: Mapping[str, Selection]
    version: str | None  # a digest of all else that can change the rows; None if unknown
    schema: pa.Schema  # of the batches; its metadata holds the features that `datasets` reads
    row_by_row: bool  # if so, there is exactly one input
    compute: Compute
    scatter: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]] | None = None  # on workers
    defaulted: frozenset[str] = frozenset()  # parameters that count as code: the user set none
    unknown_because: str = ""  # why there is no version
    input_schemas: Mapping[str, pa.Schema] = field(default_factory=dict)  # keyed as `inputs`
    side_files: Mapping[str, bytes] = field(default_factory=dict)  # to lie beside the card
