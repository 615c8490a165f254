"""What the DataFrame functions share."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from hubspark.errors import UsageError
from hubspark.processes import is_local

Batches = Iterator[pa.RecordBatch]


def column_number(df: DataFrame, name: str) -> int:
    """Where the column is. As in Spark, case matters only if it has to."""
    for fold in (str, str.lower):
        found = [at for at, each in enumerate(df.columns) if fold(each) == fold(name)]
        if len(found) == 1:
            return found[0]
    raise UsageError(f"No single column is called {name!r}. Choose from: {', '.join(df.columns)}.")


def text_column_number(df: DataFrame, name: str) -> int:
    number = column_number(df, name)
    kind = df.schema[number].dataType
    if not isinstance(kind, StringType):
        texts = [field.name for field in df.schema if isinstance(field.dataType, StringType)]
        raise UsageError(
            f"The column {name!r} holds {kind.simpleString()}, not text. "
            f"Columns with text: {', '.join(texts) or 'none'}."
        )
    return number


def with_field(df: DataFrame, field: StructField | None) -> StructType:
    if field is None:
        return df.schema
    if field.name.lower() in map(str.lower, df.columns):
        raise UsageError(f"There is already a column {field.name!r}. Name the new one otherwise.")
    return StructType([*df.schema, field])


def numbered(df: DataFrame) -> DataFrame:
    """The columns under plain names, which neither need quoting nor clash with ours."""
    return df.toDF(*(f"_{number}" for number in range(len(df.columns))))


def at(number: int) -> Column:
    """A column of a `numbered` DataFrame."""
    return F.col(f"_{number}")


def checkpoint(df: DataFrame) -> DataFrame:
    """Compute now, and keep the rows on the workers' disks: twice, where a worker can be lost."""
    alone = is_local(df.sparkSession.conf.get("spark.master"))
    level = StorageLevel.DISK_ONLY if alone else StorageLevel.DISK_ONLY_2
    return df.localCheckpoint(storageLevel=level)
