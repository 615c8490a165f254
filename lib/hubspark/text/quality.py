"""The Gopher, C4 and FineWeb quality rules for English, on a DataFrame."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField

import hubspark
from hubspark.text import arrays, frames
from hubspark.text.rules import Rules
from hubspark.text.verdicts import judge


def filter_quality(
    docs: DataFrame,
    column: str = "text",
    rules: Rules | None = None,
    reason_column: str | None = None,
) -> DataFrame:
    """Keep the documents that pass the rules, without the lines that C4 removes.

    With `reason_column`, keep every row and add the first rule that it breaks, or null.
    The run's summary counts the reasons under `quality`.
    """
    number = frames.text_column_number(docs, column)
    schema = frames.with_field(
        docs, StructField(reason_column, StringType()) if reason_column else None
    )
    names, counter = schema.names, hubspark.counter("quality")

    @hubspark.row_by_row
    def apply_rules(batches: frames.Batches) -> frames.Batches:
        for batch in batches:
            columns = batch.columns
            reasons, columns[number] = judge(arrays.valid_utf8(columns[number]), rules or Rules())
            for count in pc.value_counts(reasons.fill_null("kept")).to_pylist():
                counter.add(count["values"], count["counts"])
            if reason_column:
                yield pa.record_batch([*columns, reasons.cast(columns[number].type)], names)
            else:
                yield pa.record_batch(columns, names).filter(reasons.is_null())

    return frames.numbered(docs).mapInArrow(apply_rules, schema)
