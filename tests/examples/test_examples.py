import sys
from pathlib import Path

import duckdb
import pytest
import tokenizers
from tokenizers import Tokenizer, models, pre_tokenizers

from hubspark.errors import UsageError
from hubspark.job_files import JobFile

EXAMPLES = Path(__file__).parents[2] / "examples"
INPUT = {"input": "HuggingFaceFW/fineweb-edu", "config": "sample-10BT"}
OUTPUT = "hf://buckets/me/work/out"
NEVER_SMALL = {"spark.sql.autoBroadcastJoinThreshold": -1}


def test_token_totals_leave_the_text_alone(hub, fineweb):
    summary = hub.run(EXAMPLES / "token_totals.py", **INPUT, output=OUTPUT)

    expected = duckdb.sql("SELECT int_score, count(*), sum(token_count) FROM fineweb GROUP BY 1")
    found = [tuple(row.values()) for row in hub.read(OUTPUT).to_pylist()]
    assert sorted(found) == sorted(expected.fetchall())
    assert summary["bytes_fetched"] < summary["bytes_in"] / 10


def test_listed_documents_are_removed_without_a_shuffle(hub, fineweb, spark_session):
    listed = ["doc-1", "doc-1", "doc-2999", "elsewhere", None]
    hub.add_dataset("me/listed", [{"id": id, "text": "other"} for id in listed])
    scheduler = spark_session.sparkContext._jsc.sc()
    first_shuffle = scheduler.newShuffleId()

    hub.run(
        EXAMPLES / "remove_listed.py", **INPUT, listed="me/listed", output=OUTPUT, conf=NEVER_SMALL
    )

    expected = [row for row in fineweb.sort_by("id").to_pylist() if row["id"] not in listed]
    assert hub.read(OUTPUT).sort_by("id").to_pylist() == expected
    assert scheduler.newShuffleId() == first_shuffle + 1


def tokenizer_files(splitter):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = splitter
    tokenizer.truncation = tokenizers.Truncation(max_length=2)
    return {"tokenizer.json": tokenizer.to_str()}


def tokenizer_loads(spark, module_name):
    """How often each worker has loaded one. They take turns, so enough tasks meet them all."""

    def loads(_):
        module = sys.modules.get(module_name)
        return module.load.cache_info().misses if module else 0

    return spark.sparkContext.parallelize(range(12), 12).map(loads).collect()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="tokenizers 1 needs Python 3.11")
def test_token_counts_keep_to_their_revision_and_do_only_new_files(hub):
    job = EXAMPLES / "token_counts.py"
    pinned = hub.add_model("me/words", tokenizer_files(pre_tokenizers.WhitespaceSplit()))
    hub.add_model("me/words", tokenizer_files(pre_tokenizers.Punctuation()))
    flags = {"input": "me/docs", "output": OUTPUT, "tokenizer": "me/words"}
    docs = [{"id": n, "text": "a, " * n if n else None} for n in range(300)]
    hub.add_dataset("me/docs", {"a.parquet": docs[:290]})
    hub.run(job, **flags, tokenizer_revision=pinned)
    hub.add_dataset("me/docs", {"b.parquet": docs[290:]})

    summary = hub.run(job, **flags, tokenizer_revision=pinned)

    assert (summary["rows_in"], summary["rows_added"]) == (10, 10)
    assert hub.read(OUTPUT).sort_by("id").to_pylist() == [
        {"id": n, "tokens": n} for n in range(300)
    ]
    assert set(tokenizer_loads(hub.spark(), JobFile(job).module_name)) - {0} == {1}
    assert JobFile(job).dependencies[0].startswith("tokenizers")
    with pytest.raises(UsageError, match="a branch can move"):
        hub.run(job, **flags, tokenizer_revision="main")
