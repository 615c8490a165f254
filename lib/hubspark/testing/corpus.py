"""A made-up dataset with the shape of FineWeb-Edu.

It keeps what decides a scan's cost: the columns, 1,000-row groups, Snappy, about 3 KB a row, and
0.18% of rows with int_score >= 4, token_count >= 4000 and language_score >= 0.95, scattered evenly.
The text is no language.
"""

import uuid
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CONFIG = "sample-10BT"
DATA_FOLDER = "sample/10BT"
CARD = f"""---
configs:
- config_name: {CONFIG}
  data_files:
  - split: train
    path: {DATA_FOLDER}/*
---
"""
CHARS_PER_TOKEN = 4.6
BLOCK_ROWS = 10_000
VOCABULARY = 50_000
POOL_WORDS = 12_000_000


def write_corpus(
    folder: str | Path,
    files: int = 14,
    rows: int = 700_000,
    *,
    distinct: int = 2,
    row_group: int = 1000,
    seed: int = 0,
    **writer_options: Any,
) -> list[Path]:
    """Write a dataset's card, and `files` Parquet files of `rows` rows each. Returns their paths.

    Files beyond `distinct` are hard links, to save disk, so their rows repeat.
    `writer_options` go to `pyarrow.parquet.ParquetWriter`.
    """
    rng = np.random.default_rng(seed)
    pool, step = text_pool(rng), max(BLOCK_ROWS, row_group)
    data = Path(folder) / DATA_FOLDER
    data.mkdir(parents=True)
    (Path(folder) / "README.md").write_text(CARD)
    paths = [data / f"{index:03d}_00000.parquet" for index in range(files)]
    for path in paths[:distinct]:
        with pq.ParquetWriter(path, _block(rng, pool, 1).schema, **writer_options) as writer:
            for done in range(0, rows, step):
                writer.write_table(_block(rng, pool, min(step, rows - done)), row_group)
    for index, path in enumerate(paths[distinct:]):
        path.hardlink_to(paths[index % distinct])
    return paths


def text_pool(rng: np.random.Generator) -> str:
    """Words with the lengths and frequencies, and so the compression, of English."""
    sizes = np.log(np.arange(VOCABULARY) + 6) * 1.3 + rng.normal(0, 1, VOCABULARY)
    ends = np.maximum(1, sizes.astype(np.int64)).cumsum().tolist()
    letters = "".join(rng.choice(list("eeetttaaooiinnsshhrrddllcumwfgypbvk"), ends[-1]).tolist())
    words = np.array([letters[a:b] for a, b in zip([0, *ends], ends, strict=False)], object)
    weights = 1 / (np.arange(VOCABULARY) + 2.7) ** 1.35
    parts = (rng.choice(words, POOL_WORDS // 100, p=weights / weights.sum()) for _ in range(100))
    return " ".join(" ".join(part.tolist()) for part in parts)


def _block(rng: np.random.Generator, pool: str, rows: int) -> pa.Table:
    tokens = np.clip(rng.lognormal(6.47, 0.97, rows), 40, 150_000).astype(np.int64)
    sizes = (tokens * CHARS_PER_TOKEN).astype(np.int64)
    starts = rng.integers(0, len(pool) - sizes).tolist()
    score = np.minimum(2.5 + rng.exponential(0.5, rows), 5.2).astype(np.float32).astype(np.float64)
    dump = f"CC-MAIN-{rng.integers(2013, 2025)}-{rng.choice([10, 22, 35, 48])}"
    ids = rng.bytes(16 * rows)
    doubt = rng.gamma(2.2, 0.0265, rows) * np.where(tokens < 4000, 1, 1.2)
    segments = f"s3://commoncrawl/crawl-data/{dump}/segments"
    columns = {
        "text": [pool[at : at + size] for at, size in zip(starts, sizes.tolist(), strict=True)],
        "id": [f"<urn:uuid:{uuid.UUID(bytes=ids[at : at + 16])}>" for at in range(0, len(ids), 16)],
        "dump": [dump] * rows,
        "url": [
            f"https://site{at % 9973}.example/{pool[at : at + 40].replace(' ', '-')}"
            for at in starts
        ],
        "file_path": [f"{segments}/{at % 100}/warc/{at % 800:05d}.warc.gz" for at in starts],
        "language": ["en"] * rows,
        "language_score": np.maximum(0.65, 1 - doubt),
        "token_count": tokens,
        "score": score,
        "int_score": np.rint(score).astype(np.int64),
    }
    return pa.table(columns)
