"""Run one query with a peer: `python _parquet_peers.py PEER TASK.json`.

A peer leaves its Parquet on the local disk, and is spared the upload unless the task has a bucket.
"""

import json
import sys
from pathlib import Path
from typing import Any


def polars(task: dict[str, Any]) -> None:
    import polars as pl

    rows = pl.scan_parquet(task["urls"])  # its hf:// scheme does not follow HF_ENDPOINT
    output = Path(task["output"]) / "0.parquet"
    output.parent.mkdir()
    rows.sql(task["query"], table_name="input").sink_parquet(output)
    if task.get("bucket"):
        from huggingface_hub import HfApi

        HfApi().create_bucket(task["bucket"], private=True)
        HfApi().batch_bucket_files(task["bucket"], add=[(output, output.name)])


def pyspark_huggingface(task: dict[str, Any]) -> None:
    """Spark with the stock source, given its `columns` and `filters` options by hand."""
    from pyspark.sql import SparkSession

    settings: dict[str, Any] = {"spark.driver.memory": "6g", "spark.ui.enabled": "false"}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    options = {name: repr(task[name]) for name in ("columns", "filters")}
    reader = spark.read.format("huggingface").options(data_files=repr(task["files"]), **options)
    reader.load(task["dataset"]).write.parquet(task["output"])


if __name__ == "__main__":
    peer = {"polars": polars, "pyspark_huggingface": pyspark_huggingface}[sys.argv[1]]
    peer(json.loads(Path(sys.argv[2]).read_text()))
