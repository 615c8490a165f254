"""Spark's daemon for Python workers on this machine, made quick to fork."""

import gc
import os
import sys
from typing import Any

if __name__ == "__main__":
    # Spark puts zipped copies of pyspark first. They hold no bytecode, so each worker would
    # compile them anew, and every task would scan the archives again.
    sys.path[:] = [
        entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))
    ]

    # Imported once, before the forks. Arrow and NumPy restart their threads after a fork.
    import pandas  # noqa: F401
    import pyarrow.compute  # noqa: F401
    import pyspark.daemon
    import pyspark.worker

    import hubspark.formats.parquet.format
    import hubspark.hub.bucket_store
    import hubspark.runner.parts
    import hubspark.sink.task
    import hubspark.source.tasks  # noqa: F401

    gc.freeze()  # Spark collects garbage after every task, and need not look through modules
    gc.set_threshold(20_000)

    serve = pyspark.daemon.worker

    def serve_until_hung_up_on(*arguments: Any) -> int:
        """Spark hangs up when a LIMIT has its rows, which deserves no traceback."""
        try:
            return serve(*arguments)
        except ConnectionError:
            return 1

    os.environ["PYTHON_DAEMON_KILL_WORKER_ON_FLUSH_FAILURE"] = "1"  # raise it, not print it
    pyspark.daemon.worker = serve_until_hung_up_on  # type: ignore[assignment]
    pyspark.daemon.manager()
