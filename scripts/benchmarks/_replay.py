"""The least that any reader must do: `python _replay.py PLAN.json`.

It is told which bytes matter, fetches them over bare sockets, and runs Snappy on the pages among
them. It reads no footer, decodes no column and writes nothing.
"""

import contextlib
import http.client
import json
import os
import queue
import select
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import cramjam

ROOM = 16 << 20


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


def replay(plan: dict, share: int, shares: int) -> None:
    files = plan["files"][share::shares]
    with ThreadPoolExecutor(32) as pool:
        urls = list(map(urlsplit, pool.map(signed, [path for path, _ in files])))
    work = iter(
        [
            (f"{url.path}?{url.query}", *span)
            for url, (_, twin) in zip(urls, files, strict=True)
            for span in plan["spans"][twin]
        ]
    )
    largest = max(end - start for spans in plan["spans"] for start, end, _ in spans)
    rooms: queue.SimpleQueue[bytearray] = queue.SimpleQueue()
    rooms.put(bytearray(ROOM))

    def serve(_: int) -> None:
        buffer = memoryview(bytearray(largest + 1024))
        with socket.create_connection((urls[0].hostname, urls[0].port)) as connection:
            for target, start, end, is_page in work:
                body = fetch(connection, target, start, end, buffer)
                if is_page:
                    room = rooms.get()
                    with contextlib.suppress(cramjam.DecompressionError):  # at the cut
                        cramjam.snappy.decompress_raw_into(buffer[body : body + end - start], room)
                    rooms.put(room)

    with ThreadPoolExecutor(plan["connections"]) as pool:
        list(pool.map(serve, range(plan["connections"] if files else 0)))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        replay(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), int(sys.argv[3]))
    else:
        cores = os.cpu_count() or 1
        commands = [[sys.executable, *sys.argv, str(share), str(cores)] for share in range(cores)]
        processes = list(map(subprocess.Popen, commands))
        sys.exit(max(abs(process.wait()) for process in processes))
