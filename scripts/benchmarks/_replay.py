"""The least that any reader must do: `python _replay.py PLAN.json`.

It starts Spark, and gives it no work. It is told which bytes matter, fetches them over bare
sockets, runs Snappy on the pages among them, and steps over the values before the last kept one.
For a filter, pyarrow also decodes the tested columns from a local file, and encodes the result.
"""

import contextlib
import http.client
import json
import os
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import cramjam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from hubspark.sink import encoding

ROOM = 16 << 20
START_SPARK = "import hubspark; hubspark.session().range(1).where('id > 0').explain()"


def signed(path: str) -> str:
    connection = http.client.HTTPConnection(urlsplit(os.environ["HF_ENDPOINT"]).netloc)
    connection.request("GET", path)
    return connection.getresponse().headers["Location"]


def fetch(connection: socket.socket, target: str, start: int, end: int, into: memoryview) -> int:
    """Where in `into` the body begins."""
    connection.sendall(
        f"GET {target} HTTP/1.1\r\nHost: cdn\r\nRange: bytes={start}-{end - 1}\r\n\r\n".encode()
    )
    received = connection.recv_into(into, 1024)
    if into[9:12] != b"206":
        raise ConnectionError(bytes(into[:12]))
    body = bytes(into[:received]).index(b"\r\n\r\n") + 4
    left = body + end - start - received
    if left > 64 << 10:  # waking for each packet costs more
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, min(left, 4 << 20))
        select.select([connection], [], [], 0.2)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    if left:
        connection.recv_into(into[received:], left, socket.MSG_WAITALL)
    return body


def unpack(page: memoryview, room: bytearray, values: int) -> None:
    with contextlib.suppress(cramjam.DecompressionError):  # at the cut
        cramjam.snappy.decompress_raw_into(page, room)
    length_at, at = np.ndarray(ROOM - 3, "<u4", room, strides=(1,)).item, 0
    with contextlib.suppress(IndexError):  # the cut is by the share of the text, so may come early
        for _ in range(values):
            at += 4 + length_at(at)


def decode_and_encode(work: dict) -> None:
    if "result" in work:
        pq.ParquetFile(work["path"], memory_map=True).read(work["tested"], use_threads=False)
        result = feather.read_table(work["result"], memory_map=True)
        with encoding.open_writer(pa.MockOutputStream(), result.schema) as writer:
            writer.write_table(result)


def replay(plan: dict, share: int, shares: int) -> None:
    files = [(work, path) for work, paths in plan["work"] for path in paths][share::shares]
    with ThreadPoolExecutor(32) as pool:
        urls = list(map(urlsplit, pool.map(signed, [path for _, path in files])))
    requests = iter(
        [
            (f"{url.path}?{url.query}", *span)
            for url, (work, _) in zip(urls, files, strict=True)
            for span in work["spans"]
        ]
    )
    largest = max(end - start for work, _ in plan["work"] for start, end, _ in work["spans"])
    room, one_at_a_time = bytearray(ROOM), threading.Lock()

    def serve(_: int) -> None:
        buffer = memoryview(bytearray(largest + 1024))
        with socket.create_connection((urls[0].hostname, urls[0].port)) as connection:
            for target, start, end, values in requests:
                body = fetch(connection, target, start, end, buffer)
                if values:
                    with one_at_a_time:
                        unpack(buffer[body : body + end - start], room, values)

    with ThreadPoolExecutor(plan["connections"]) as pool:
        serving = pool.map(serve, range(plan["connections"] if files else 0))
        for work, _ in files:
            decode_and_encode(work)
        list(serving)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        replay(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), int(sys.argv[3]))
    else:
        subprocess.run([sys.executable, "-c", START_SPARK], check=True)
        cores = os.cpu_count() or 1
        commands = [[sys.executable, *sys.argv, str(share), str(cores)] for share in range(cores)]
        processes = list(map(subprocess.Popen, commands))
        sys.exit(max(abs(process.wait()) for process in processes))
