import random

import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubspark.formats.conditions import In
from hubspark.formats.parquet import runs
from hubspark.formats.parquet.footer import Footer
from hubspark.hub.download import open_file
from hubspark.hub.traffic import traffic

ROWS = 6000


@pytest.fixture(scope="module")
def table():
    rng = random.Random(0)
    texts = [rng.randbytes(rng.randrange(2000)).hex() if n % 11 else None for n in range(ROWS)]
    return pa.table({"text": texts, "n": range(ROWS)})


def among(rows):
    return In(("n",), tuple(pa.array(rows)))


@pytest.mark.parametrize("seed", range(16))
def test_only_the_pages_with_a_kept_row_are_fetched(stored, scan, table, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(runs, "HELD_BYTES", rng.choice([1 << 20, 1 << 30]))
    file = stored(
        table,
        write_page_index=True,
        row_group_size=rng.choice([2500, ROWS]),
        data_page_size=rng.choice([3000, 100_000]),
        dictionary_pagesize_limit=200_000,
        write_batch_size=5,
        use_dictionary=seed % 2 == 0,
        compression=rng.choice(["snappy", "zstd", "none"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
    )
    few = sorted({rng.choice([0, 50, ROWS - 1]), *rng.sample(range(ROWS), 5)})
    before = traffic.bytes
    assert scan(file, None, among(few), table.schema) == table.take(few)
    assert traffic.bytes - before < 0.25 * file.size
    many = sorted(rng.sample(range(ROWS), rng.choice([60, 3000])))
    assert scan(file, None, among(many), table.schema) == table.take(many)


@pytest.mark.parametrize("seed", range(8))
def test_without_an_index_the_headers_tell_where_the_pages_are(stored, scan, table, seed):
    rng = random.Random(seed)
    file = stored(
        table,
        use_dictionary=seed % 2 == 0,
        compression=rng.choice(["snappy", "lz4", "none"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
    )
    few = sorted([ROWS - rng.randrange(1, 50), rng.randrange(ROWS - 50)])
    before = traffic.bytes
    assert scan(file, None, among(few), table.schema) == table.take(few)
    assert traffic.bytes - before < 0.55 * file.size


def test_the_index_of_another_writer(stored, scan, table):
    file = stored(b"")
    polars.from_arrow(table).write_parquet(file.address, data_page_size=50_000)
    with open(file.address, "rb") as source:
        file = stored(source.read())
    assert scan(file, None, among([17, 4000]), table.schema) == table.take([17, 4000])


def test_a_damaged_index_changes_no_row(stored, scan, table):
    table = table.slice(0, 1200)
    options = {"data_page_size": 200_000, "write_batch_size": 10, "use_dictionary": False}
    file = stored(table, write_page_index=True, **options)
    with open_file(file) as reader:
        start, end = Footer(file, reader).offset_index_span(0, 0)
    assert pq.read_metadata(file.address).row_group(0).column(0).has_offset_index
    with open(file.address, "r+b", buffering=0) as target:
        intact = target.read()
        for at in range(start, end):
            target.seek(start)
            target.write(intact[start:at] + bytes([intact[at] ^ 2]) + intact[at + 1 : end])
            assert scan(file, None, among([300, 900]), table.schema) == table.take([300, 900])
