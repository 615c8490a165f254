import io
import json
import pickle
import random
import tarfile
import zipfile

import pytest

from hubspark.errors import DamagedFileError, InputError, UsageError
from hubspark.formats.features import features_of
from hubspark.formats.schemas import SchemaGrew
from hubspark.source.handover.bridge import BLOCK
from hubspark.source.input import Input
from hubspark.source.scan import Scan


def rows(scan, columns=None):
    scan = pickle.loads(pickle.dumps(scan))
    return [
        row for s in scan.splits for batch in scan.read(s, columns) for row in batch.to_pylist()
    ]


def tar(files):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


@pytest.mark.parametrize("mounted", [False, True])
def test_an_image_folder_has_its_bytes_and_the_labels_of_datasets(hub, datasets, mounted):
    files = {"train/dog/[1].png": b"d1", "train/cat/0.png": b"c0", "test/cat/2.png": b"c2"}
    hub.add_dataset("me/pets", files, private=True)
    scan = Scan.open(Input(str(hub.folder("hf://datasets/me/pets")) if mounted else "me/pets"))
    assert rows(scan) == [
        {"image": {"bytes": b"c0", "path": "train/cat/0.png"}, "label": 0},
        {"image": {"bytes": b"d1", "path": "train/dog/[1].png"}, "label": 1},
    ]
    theirs = datasets.load_dataset("me/pets", split="train", streaming=True).features
    assert datasets.Features.from_dict(features_of(scan.schema)) == theirs
    hub.network()
    assert rows(scan, ["label"]) == [{"label": 0}, {"label": 1}]
    assert hub.stats()["bytes_down"] == 0


def test_every_split_numbers_its_labels_alike(hub):
    files = {"train/cat/0.png": b"", "train/dog/1.png": b"", "test/dog/2.png": b""}
    hub.add_dataset("me/pets", files)
    assert rows(Scan.open(Input("me/pets", split="test")), ["label"]) == [{"label": 1}]


def test_an_audio_folder_with_captions(hub):
    table = "file_name,text\nclips/a.wav,one\nclips/b.wav,two\n"
    files = {"metadata.csv": table, "clips/a.wav": b"A", "clips/b.wav": b"B"}
    path = hub.add_bucket("me/work/speech", files, private=True)
    scan = Scan.open(Input(path))
    assert rows(scan) == [
        {"audio": {"bytes": b"A", "path": "clips/a.wav"}, "text": "one"},
        {"audio": {"bytes": b"B", "path": "clips/b.wav"}, "text": "two"},
    ]
    assert features_of(scan.schema)["audio"]["_type"] == "Audio"
    hub.add_bucket("me/work/speech", {"clips/a.wav": b"new"})
    assert repr(Scan.open(Input(path)).selection.format) != repr(scan.selection.format)
    hub.add_bucket("me/work/speech", {"metadata.csv": "file_name\n../secret.wav\n"})
    with pytest.raises(InputError, match=r"metadata\.csv"):
        rows(Scan.open(Input(path)))


def test_webdataset_gives_the_rows_of_datasets(hub, datasets):
    def shard(start):
        samples = range(start, start + 40)
        labels = {f"{n}.json": json.dumps({"n": n}).encode() for n in samples}
        return tar(dict(sorted((labels | {f"{n}.txt": b"text" for n in samples}).items())))

    hub.add_dataset("me/wds", {"0.tar": shard(100), "1.tar": shard(200)})
    theirs = list(datasets.load_dataset("me/wds", split="train", streaming=True))
    hub.network(cut_rate=0.3)
    assert rows(Scan.open(Input("me/wds"))) == theirs
    assert len(theirs) == 80


def test_a_long_webdataset_is_fetched_once_and_whole(hub):
    images = {f"{n:02}.jpg": random.Random(n).randbytes(700_000) for n in range(30)}
    scan = Scan.open(Input(hub.add_bucket("me/work", {"0.tar": tar(images)})))
    hub.network()
    assert [row["jpg"]["bytes"] for row in rows(scan)] == list(images.values())
    assert hub.stats()["bytes_down"] < 21e6 + 2 * BLOCK


def test_a_late_key_in_a_webdataset_is_not_dropped(hub):
    samples = {f"{n}.{kind}": b"{}" for n in range(50) for kind in ("jpg", "txt")}
    path = hub.add_bucket("me/work", {"0.tar": tar(samples | {"49.cls": b"3"})})
    scan = Scan.open(Input(path))
    assert features_of(scan.schema)["jpg"]["_type"] == "Image"
    with pytest.raises(SchemaGrew) as grew:
        rows(scan)
    assert "cls" in grew.value.schema.names


def test_zip_archives(hub):
    sheets = hub.add_bucket("me/a", {"a.zip": zipped({"a.csv": "x\n1\n", "b.csv": "x\n2\n"})})
    assert rows(Scan.open(Input(sheets))) == [{"x": 1}, {"x": 2}]
    files = {"0.zip": zipped({"dog/0.png": b"d"}), "1.zip": zipped({"cat/1.png": b"c"})}
    assert rows(Scan.open(Input(hub.add_bucket("me/b", files)))) == [
        {"image": {"bytes": b"d", "path": "dog/0.png"}, "label": 1},
        {"image": {"bytes": b"c", "path": "cat/1.png"}, "label": 0},
    ]


def test_a_rarer_format_and_its_options(hub):
    path = hub.add_bucket("me/work", {"a.conll": "é B\nb O\n"})
    options = {"column_names": '["words", "tags"]'}
    assert rows(Scan.open(Input(path, options=options))) == [
        {"words": ["é", "b"], "tags": ["B", "O"]}
    ]
    with pytest.raises(UsageError, match="no option 'sep'"):
        Scan.open(Input(path, options={"sep": ";"}))


def test_a_damaged_archive_is_named(hub):
    whole = tar({f"{n}.txt": bytes(5000) for n in range(50)})
    path = hub.add_bucket("me/work", {"cut.tar": whole[: len(whole) // 2]})
    with pytest.raises(DamagedFileError, match=r"cut\.tar"):
        rows(Scan.open(Input(path)))
