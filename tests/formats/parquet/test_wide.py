"""The page decoder against pyarrow's."""

import random
from functools import partial

import cramjam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubspark.errors import DamagedFileError
from hubspark.formats.conditions import Compare
from hubspark.formats.parquet import wide
from hubspark.formats.parquet.footer import Footer
from hubspark.formats.parquet.ranges import Ranges
from hubspark.hub.download import open_file

CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4", "none"]
KEPT = Compare(("keep",), "=", pa.scalar(True))
WORDS = [random.Random(n).randbytes(1 + n % 5).hex() for n in range(500)] + ["größe", "字"]
PROSE = " ".join(random.Random(0).choices(WORDS, k=100_000))


def texts(rng, count, nulls=0.0, repeats=0.0, order=None):
    values = []
    for _ in range(count):
        start, size = rng.randrange(500_000), int(rng.lognormvariate(7, 1)) * (rng.random() > 0.03)
        repeated = values and rng.random() < repeats
        values.append(rng.choice(values) if repeated else PROSE[start : start + size])
    if order:
        values.sort(key=len, reverse=order < 0)
    return [None if rng.random() < nulls else value for value in values]


def take(file, rows, plan=True):
    with open_file(file) as reader:
        footer, ranges = Footer(file, reader), Ranges(reader)
        group = footer.metadata.row_group(0)
        chunk, field = footer.chunk(group, 0), footer.schema[0]
        if plan:
            ranges.want(wide.likely_spans(chunk, rows, group.num_rows))
        arrays = list(wide.take(ranges, chunk, rows, field.nullable, field.type))
    for array in arrays:
        array.validate()
    return [value for array in arrays for value in array.cast(pa.binary()).to_pylist()]


@pytest.mark.parametrize("seed", range(120))
def test_chosen_rows_equal_the_librarys(stored, seed):
    rng = random.Random(seed)
    nulls = rng.choice([0, 0, 0.05, 0.6])
    count = rng.choice([1, 9, 150, 400])
    values = texts(rng, count, nulls, rng.choice([0, 0.4]), rng.choice([None, None, 1, -1]))
    values[0] = values[0] or "not all null"
    field = pa.field(
        "text", rng.choice([pa.string(), pa.binary()]), bool(nulls) or rng.random() < 0.7
    )
    file = stored(
        pa.table([values], pa.schema([field])),
        compression=CODECS[seed % 6],
        compression_level=1 if CODECS[seed % 6] in ("brotli", "gzip") else None,
        use_dictionary=rng.random() < 0.7,
        dictionary_pagesize_limit=rng.choice([50_000, 1 << 22]),
        data_page_size=rng.choice([100, 60_000, 1 << 22]),
        write_batch_size=rng.choice([7, 1024]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        version=rng.choice(["1.0", "2.6"]),
        write_page_checksum=rng.random() < 0.3,
    )
    expected = pq.read_table(file.address)[0].cast(pa.binary()).to_pylist()
    for wanted in (1, 1, 3, count):
        rows = sorted(rng.sample(range(count), min(wanted, count)))
        assert take(file, rows, plan=rng.random() < 0.8) == [expected[row] for row in rows]


@pytest.mark.parametrize("codec", CODECS[:5])
def test_what_a_cut_page_is_said_to_hold_is_true(stored, codec):
    rng = random.Random(codec)
    noise = rng.randbytes(70_000).hex()
    values = [*texts(rng, 150), "a" * 70_000, noise, *texts(rng, 50)]
    options = {"compression_level": 1} if codec != "snappy" else {}
    file = stored(pa.table({"text": values}), compression=codec, **options)
    with open_file(file) as reader:
        footer = Footer(file, reader)
        chunk = footer.chunk(footer.metadata.row_group(0), 0)
        page = wide._Page(Ranges(reader), chunk, chunk.start, True)
        size = page.end - page.start
        unpack = pa.Codec(codec.replace("lz4", "lz4_raw")).decompress
        whole = unpack(reader.read(page.start, page.end), page.unpacked, asbytes=True)
        proven = [bytes(page._unpack(cut)) for cut in sorted(rng.sample(range(10, size), 150))]
    assert all(map(whole.startswith, proven))
    assert len(proven[-1]) > len(whole) // 2


@pytest.mark.parametrize("wipes", [False, True])
def test_a_decompressor_that_leaves_nothing_on_failure_costs_only_time(stored, monkeypatch, wipes):
    def all_or_nothing(packed, room):
        if wipes:
            room[:] = bytes(len(room))
        room[:] = bytes(cramjam.snappy.decompress_raw(packed))
        return len(room)

    monkeypatch.setitem(wide._CODECS, "SNAPPY", partial(wide._by_marks, all_or_nothing))
    values = texts(random.Random(0), 300)
    assert take(stored(pa.table({"text": values})), [5, 40]) == [
        values[5].encode(),
        values[40].encode(),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
)
def test_other_encodings_are_left_to_the_library(stored, scan, options):
    rng = random.Random(0)
    table = pa.table({"text": texts(rng, 300, 0.1), "keep": [n % 50 == 7 for n in range(300)]})
    assert scan(stored(table, **options), condition=KEPT) == table.filter(table["keep"])


def test_the_library_takes_over_in_the_middle_of_a_column(stored, scan, monkeypatch):
    def give_up_later(*arguments):
        yield next(original(*arguments))
        raise wide.Unrecognized

    original = wide.take
    monkeypatch.setattr(wide, "take", give_up_later)
    table = pa.table(
        {"text": texts(random.Random(0), 300), "keep": [n % 7 == 0 for n in range(300)]}
    )
    file = stored(table, use_dictionary=False, data_page_size=50_000, write_batch_size=10)
    assert scan(file, condition=KEPT) == table.filter(table["keep"])


@pytest.mark.parametrize("seed", range(20))
def test_damage_gives_the_librarys_rows_the_true_rows_or_an_error(stored, scan, seed):
    rng = random.Random(seed)
    rows = rng.sample(range(120), 3)
    values = [None if text is None else text.encode() for text in texts(rng, 120, 0.1, 0.1)]
    table = pa.table({"text": values, "keep": [row in rows for row in range(120)]})
    version = rng.choice(["1.0", "2.0"])
    codec = ["snappy", "zstd", "none", "lz4"][seed % 4]
    file = stored(table, compression=codec, use_dictionary=seed % 5 > 1, data_page_version=version)
    chunk = pq.read_metadata(file.address).row_group(0).column(0)
    with open(file.address, "rb") as source:
        intact = source.read()
    end = 4 + chunk.total_compressed_size
    for _ in range(25):
        at = rng.choice(
            [rng.randrange(4, 60), rng.randrange(end - 150, end), rng.randrange(4, end)]
        )
        damaged = stored(intact[:at] + rng.randbytes(1) + intact[at + 1 :])
        try:
            found = scan(damaged, condition=KEPT)
        except DamagedFileError as error:
            assert damaged.path in str(error)
            with pytest.raises((OSError, pa.ArrowException)):
                pq.ParquetFile(damaged.address).read().validate()
        else:
            if found != table.filter(table["keep"]):
                assert found == pq.ParquetFile(damaged.address).read().filter(table["keep"])
