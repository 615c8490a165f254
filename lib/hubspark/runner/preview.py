"""The first rows of a result as a table, for a run that has no destination."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame

from hubspark.runner.compute import Computation
from hubspark.source.pushdown import Query

PREVIEW_ROWS = 20
NARROWEST_COLUMN = 12  # below this, each row is shown as a block of lines
LONGEST_CELL = 80  # characters


class _Cells(NamedTuple):
    rows: int
    texts: list[list[str]]

    @classmethod
    def begin(cls, batches: Iterable[pa.RecordBatch]) -> "Callable[[], _Cells]":
        columns = ([c.to_pylist() for c in batch.columns] for batch in batches)
        texts = [list(map(_cell, row)) for batch in columns for row in zip(*batch, strict=True)]
        return lambda: cls(len(texts), texts)


def preview(frame: DataFrame, schema: pa.Schema) -> dict[str, Any]:
    """The columns and first rows, as short texts, and whether more follow."""
    parts: dict[int, _Cells] = {}
    Computation(Query.of(frame.limit(PREVIEW_ROWS + 1)), schema)(_Cells, parts.__setitem__)
    rows = [row for _, part in sorted(parts.items()) for row in part.texts]
    return {"columns": schema.names, "rows": rows[:PREVIEW_ROWS], "more": len(rows) > PREVIEW_ROWS}


def print_table(preview: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    terminal = Console()
    if not terminal.is_terminal:
        terminal.width = (LONGEST_CELL + 3) * len(preview["columns"])
    if terminal.width < NARROWEST_COLUMN * len(preview["columns"]):
        for row in preview["rows"]:
            record = Table.grid(padding=(0, 2))
            for name, cell in zip(preview["columns"], row, strict=True):
                record.add_row(Text(_cell(name), "bold"), Text(cell))
            terminal.print(record, "")
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in preview["columns"]:
        table.add_column(Text(_cell(name)), overflow="ellipsis", no_wrap=False)
    for row in preview["rows"]:
        table.add_row(*map(Text, row))
    terminal.print(table)


def _cell(value: Any) -> str:
    """Control characters are spelt out: a document must not steer the terminal."""
    text = "NULL" if value is None else str(_shortened(value))
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: LONGEST_CELL + 1])
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 1] + "…"


def _shortened(value: Any) -> Any:
    return value[:LONGEST_CELL] if isinstance(value, list | bytes) else value
