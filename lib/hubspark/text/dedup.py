"""Exact and MinHash deduplication of a DataFrame. Only hashes and positions are shuffled."""

from collections.abc import Sequence
from functools import partial

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StructField

import hubspark
from hubspark.text import arrays, frames
from hubspark.text.components import EDGES, components
from hubspark.text.links import link
from hubspark.text.reread import Rows
from hubspark.text.sketches import HASH, MinHash, sketch


def dedup_exact(
    docs: DataFrame,
    column: str = "text",
    within: str | Sequence[str] = (),
    cluster_column: str | None = None,
) -> DataFrame:
    """Keep one row for each distinct text, by SHA-256, and every row whose text is null.

    Only rows with the same values in the columns `within` can be copies. With `cluster_column`,
    keep every row and add a number that copies share. `docs` is read now, and again when the
    result is used.
    """
    return _deduplicate(docs, column, within, cluster_column, None)


def dedup_minhash(
    docs: DataFrame,
    column: str = "text",
    within: str | Sequence[str] = (),
    cluster_column: str | None = None,
    settings: MinHash | None = None,
) -> DataFrame:
    """Keep one row for each cluster of near copies, and every row whose text is null or empty.

    A text shorter than an n-gram is a copy only of an identical one. The rest is as in
    `dedup_exact`.
    """
    return _deduplicate(docs, column, within, cluster_column, settings or MinHash())


def _deduplicate(
    docs: DataFrame,
    column: str,
    within: str | Sequence[str],
    cluster_column: str | None,
    minhash: MinHash | None,
) -> DataFrame:
    text = frames.at(frames.text_column_number(docs, column))
    group = _group(docs, [within] if isinstance(within, str) else within)
    schema = frames.with_field(
        docs, StructField(cluster_column, LongType()) if cluster_column else None
    )

    rows = Rows.of(docs, [text, group])
    # No digest is as short as a position, so a row without a text equals no other.
    has_text = F.octet_length(text) > 0 if minhash else text.isNotNull()
    unique = F.col("position").cast("string").cast("binary")
    key = F.when(has_text, F.unhex(F.sha2(text, 256))).otherwise(unique)
    columns = {"rank": rows.rank(), "group": group, "key": key}
    if minhash:
        columns["text"] = text
    read = hubspark.push_down(rows.df.withColumns(columns).select("position", "check", *columns))

    with hubspark.uncounted():
        keepers = _near_copies(read, minhash) if minhash else _with_keeper(read, "group", "key")
        return rows.resolve(keepers, schema)


def _group(docs: DataFrame, within: Sequence[str]) -> Column:
    columns = [frames.at(frames.column_number(docs, name)) for name in within]
    # Spark's hash passes over nulls, and so would not tell (null, 1) from (1, null).
    return F.xxhash64(F.lit(0), *columns, *(column.isNull() for column in columns))


def _with_keeper(rows: DataFrame, *same: str) -> DataFrame:
    copies = Window.partitionBy(*same).orderBy("rank", "position")
    first = F.first("position").over(copies.rowsBetween(Window.unboundedPreceding, 0))
    return rows.withColumn("keeper", first)


def _near_copies(read: DataFrame, settings: MinHash) -> DataFrame:
    def sketch_texts(batches: frames.Batches) -> frames.Batches:
        for batch in batches:
            sketches = sketch(arrays.valid_utf8(batch["text"]), settings).cast(batch["key"].type)
            key = pc.coalesce(sketches, batch["key"])
            yield batch.drop_columns(["key", "text"]).append_column("key", key)

    # Equal sketches are settled here, so that a million copies are one candidate.
    sketched = _with_keeper(read.mapInArrow(sketch_texts, read.drop("text").schema), "group", "key")
    is_sketch = F.octet_length("key") == settings.hashes * HASH.itemsize
    distinct = F.when(is_sketch & (F.col("keeper") == F.col("position")), F.col("key"))
    rows = frames.checkpoint(sketched.withColumn("sketch", distinct).drop("key"))

    roots = components(_edges(rows.where(F.col("sketch").isNotNull()), settings))
    rooted = rows.drop("sketch").join(roots.toDF("keeper", "root"), "keeper", "left")
    return _with_keeper(rooted.withColumn("root", F.coalesce("root", "keeper")), "root")


def _edges(sketches: DataFrame, settings: MinHash) -> DataFrame:
    size = settings.band_size * HASH.itemsize
    bands = sketches.withColumn("band", F.explode(F.lit(list(range(settings.bands)))))
    band = F.substring("sketch", F.col("band") * size + 1, size)
    buckets = bands.select("position", F.xxhash64("group", "band", band).alias("bucket"))

    # Most buckets have one member. Sketches are fetched only for the others.
    members = F.count("*").over(Window.partitionBy("bucket"))
    shared = buckets.withColumn("members", members).where("members > 1").drop("members")
    candidates = shared.join(sketches.select("position", "sketch"), "position")
    ordered = candidates.repartition("bucket").sortWithinPartitions("bucket", "sketch")
    return ordered.mapInArrow(partial(link, settings=settings), EDGES)
