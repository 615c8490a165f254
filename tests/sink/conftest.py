"""A job that needs no Spark, and the three kinds of place that it can write to."""

import pickle
import uuid
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubspark.hub.files import File
from hubspark.hub.listing import pin, walk
from hubspark.hub.location import Location
from hubspark.sink.output import Output
from hubspark.sink.result import Result
from hubspark.sink.write import write
from hubspark.source.selection import Entry, Selection
from hubspark.source.splits import Piece
from hubspark.stored.record import current_files, read_record

FILE_BYTES = 8 << 20  # as listed: enough for a split of its own


class Killed(BaseException):
    """Stands for the end of a process, or for Ctrl-C."""


class Splittable:
    def splittable(self, file):
        return True


@dataclass
class Job:
    """Copies tables. Each is an input file, whose rows lie evenly over its listed size."""

    Killed = Killed

    files: dict = field(default_factory=dict)
    name: str = "copy"
    parameters: dict = field(default_factory=dict)
    version: str | None = "1"
    row_by_row: bool = True
    restricted: bool = False
    schema: pa.Schema | None = None
    side_files: dict = field(default_factory=dict)
    read: list = field(default_factory=list)  # the files that the last run read
    said: list = field(default_factory=list)
    scattered: int = 0

    def add(self, name, rows, size=FILE_BYTES):
        if not isinstance(rows, pa.Table):
            rows = pa.table({"id": pa.array(rows, pa.int64()), "kind": [f"k{n % 3}" for n in rows]})
        self.files[name] = (rows, File(name, size, uuid.uuid4().hex, f"/input/{name}"))
        self.schema = rows.schema
        return self

    def fill(self, files, rows=5, start=0):
        for number in range(start, start + files):
            self.add(f"f{number:03d}", range(number * rows, (number + 1) * rows))
        return self

    @property
    def ids(self):
        return sorted(id for rows, _ in self.files.values() for id in rows["id"].to_pylist())

    def result(self, die_after=None, repeats=1, meanwhile=lambda: None):
        entries = tuple(Entry(file) for _, file in self.files.values())
        place = Location("local", "", "/input")
        selection = Selection("inbox", place, Splittable(), entries, "c0ffee", self.restricted)

        def compute(task, done, splits=None):
            task = pickle.loads(pickle.dumps(task))
            parts = [(Piece(entry),) for entry in entries] if splits is None else splits
            for part, split in enumerate(parts):
                if part == die_after:
                    raise Killed
                self.read += [piece.entry.file.path for piece in split]
                receipts = [task(self._batches(split)) for _ in range(repeats)]
                done(part, pickle.loads(pickle.dumps(receipts[-1])))
            meanwhile()

        def scatter(function, items):
            self.scattered += len(items)
            function, items = pickle.loads(pickle.dumps((function, items)))
            return [function(item) for item in items]

        return Result(
            job=self.name,
            parameters=self.parameters,
            inputs={"input": selection},
            version=self.version,
            schema=self.schema,
            row_by_row=self.row_by_row,
            compute=compute,
            scatter=scatter,
            unknown_because="it reads the clock",
            input_schemas={"input": self.schema},
            side_files=self.side_files,
        )

    def _batches(self, split):
        for piece in split:
            rows, file = self.files[piece.entry.file.path]
            start, end = (
                len(rows) * (file.size if at is None else at) // file.size
                for at in (piece.start, piece.end)
            )
            yield from rows[start:end].to_batches(1000)

    def write(self, place, die_after=None, repeats=1, meanwhile=lambda: None, **output):
        self.read, self.said = [], []
        result = self.result(die_after, repeats, meanwhile)
        return write(result, Output(str(place), **output), self.said.append)

    def die(self, place, after, **output):
        with pytest.raises(Killed):
            self.write(place, die_after=after, **output)


@dataclass
class Place:
    hub: object
    path: str

    def __str__(self):
        return self.path

    @property
    def folder(self):
        return self.hub.folder(self.path)

    @property
    def record(self):
        return read_record(Location.parse(self.path), self.hub.access)

    def names(self, pattern="**/*"):
        files = (file for file in self.folder.glob(pattern) if file.is_file())
        return sorted(file.relative_to(self.folder).as_posix() for file in files)

    def rows(self, split="train", config="default"):
        """What a reader that follows the record sees."""
        location, record = Location.parse(self.path), self.record
        listed = walk(pin(location, self.hub.access).location, self.hub.access)
        [table] = [t for t in record.tables if (t.config, t.split) == (config, split)]
        return [
            row | values
            for file, values in current_files(record, table, location, self.hub.access, listed)
            for row in pq.ParquetFile(self.folder / file.path).read().to_pylist()
        ]

    def ids(self, **which):
        return sorted(row["id"] for row in self.rows(**which))

    def assert_exactly(self, ids):
        """Both ways of reading give these rows, and nothing else lies about."""
        ids = sorted(ids)
        assert self.ids() == ids
        query = "SELECT id FROM read_parquet(?) ORDER BY id"
        found = duckdb.execute(query, [f"{self.folder}/**/*.parquet"]).fetchall()
        assert [id for (id,) in found] == ids
        assert self.names("_hubspark/**/*") == ["_hubspark/record.json"]


@pytest.fixture
def new_job():
    return Job


@pytest.fixture
def job():
    return Job()


@pytest.fixture
def folder(hub, tmp_path):
    return Place(hub, str(tmp_path / "out"))


@pytest.fixture
def bucket(hub):
    return Place(hub, "hf://buckets/me/work/out")


@pytest.fixture
def dataset(hub):
    return Place(hub, "hf://datasets/me/out")


@pytest.fixture(params=["folder", "bucket", "dataset"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("hubspark.hub.retries.FIRST_PAUSE_S", 0.0001)
