"""Input past each stated limit, under caps on memory and processor time."""

import gzip
import io
import json
import os
import shlex
import shutil
import struct
import tarfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

from bench.sandbox import MEGABYTE, Ended, Sandbox, picture
from bench.seeds import PLAIN, idx_of, tar_of, zip_of

CAPS = ("prlimit", f"--data={256 * MEGABYTE}", "--cpu=5")
PETS = {"a/1.ppm": picture(1), "b/1.ppm": picture(2)}


class Case(NamedTuple):
    file: str
    contents: Callable[[], bytes | str]
    command: str  # with {} for the file
    reason: str
    size: int = 0  # that the file is stretched to, with a hole


def png_claiming(width: int, height: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(99)))


def gzip_bomb(gigabytes: int) -> bytes:
    return gzip.compress(bytes(10_000_000)) * 100 * gigabytes


def zip_claiming(size: int) -> bytes:
    archive = bytearray(zip_of(PETS))
    struct.pack_into("<I", archive, archive.find(b"PK\1\2") + 24, size)
    return bytes(archive)


def nested(depth: int) -> bytes:
    return zip_of({"inner.zip": nested(depth - 1)} if depth > 1 else PETS)


def tar_with_name(length: int) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("a/" * (length // 2) + "1.png"))
    return file.getvalue()


def tensors_with(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


def network_with(layer: str, size: int = 32) -> str:
    return f'size = {size}\nlayers = [{layer}, {{ type = "classifier" }}]'


def onnx_with_nodes(count: int) -> bytes:
    """Protobuf's wire format: a graph of empty nodes, whose length takes four bytes."""
    length = bytes(2 * count >> shift & 0x7F | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    return b"\x3a" + length + b"\x0a\x00" * count


PREVIEW = "preview {} --out out.png"
IMPORT = "import {} --out out.safetensors"
NAME = "import run --classes {} --out out.safetensors"
CHECK = "check {} --threads 2"
INSPECT = "inspect {}"

CASES = {
    "a PNG of 10 gigapixels": Case(
        "x.png", lambda: png_claiming(10**5, 10**5), PREVIEW, "250 megapixels"
    ),
    "an image file of 3 GB": Case("x.ppm", lambda: picture(1), PREVIEW, "2000 MB", 3 * 10**9),
    "a gzip file that unpacks to 20 GB": Case(
        "x.tar.gz", lambda: gzip_bomb(20), CHECK, "200 times"
    ),
    "the same within a zip": Case(
        "x.zip", lambda: zip_of({"x.tgz": gzip_bomb(20)}), CHECK, "200 times"
    ),
    "a zip member that claims 1.9 GB": Case(
        "x.zip", lambda: zip_claiming(19 * 10**8), CHECK, "200 times"
    ),
    "zips 50 deep": Case("x.zip", lambda: nested(50), CHECK, "limit of 3 archives"),
    "a member's name of 500,000 bytes": Case(
        "x.tar", lambda: tar_with_name(500_000), CHECK, "4096 bytes"
    ),
    "IDX images that claim 4 billion": Case(
        "x.tar",
        lambda: tar_of({"images-ubyte": idx_of((2**32 - 1, 28, 28), b""), "labels-ubyte": b"\0"}),
        CHECK,
        "its header says",
    ),
    "a list of 17 million rows": Case("x.csv", lambda: "a\n" * 17_000_000, CHECK, "16000000 rows"),
    "a list of 30 million columns": Case(
        "x.csv", lambda: "a," * 30_000_000, CHECK, "100000 columns"
    ),
    "a table of 30,000 images' pixels": Case(
        "x.csv", lambda: (",".join(map(str, range(785))) + "\n") * 30_000, CHECK, "names no image"
    ),
    "a list of 1,000,001 classes": Case(
        "x.csv",
        lambda: "".join(f"data/a/0.ppm,{n}\n" for n in range(1_000_001)),
        CHECK,
        "1000000 classes",
    ),
    "2 million class names": Case("x.txt", lambda: "a\n" * 2_000_000, NAME, "1048576 classes"),
    "class names of 3 GB": Case("x.txt", lambda: "a", NAME, "64 MB", 3 * 10**9),
    "class names 10 million lists deep": Case("x.json", lambda: "[" * 10**7, NAME, "64 levels"),
    "a model's header of 2 GB": Case(
        "x.safetensors", lambda: struct.pack("<Q", 2 * 10**9) + b"{", INSPECT, "100 MB", 3 * 10**9
    ),
    "a model's header of 20 million values": Case(
        "x.safetensors",
        lambda: tensors_with('{"a":[' + "0," * 20_000_000),
        INSPECT,
        "4000000 values",
    ),
    "a model of a later format": Case(
        "x.safetensors",
        lambda: tensors_with(json.dumps({"__metadata__": {"rectifier.format_version": "99"}})),
        INSPECT,
        "update Rectifier",
    ),
    "a network of 16 million layers": Case(
        "x.toml",
        lambda: network_with(
            '{ type = "residual", repeat = 4096, layers = [{ type = "relu", repeat = 4096 }] }'
        ),
        INSPECT,
        "4096 layers",
    ),
    "a layer of 10^14 weights": Case(
        "x.toml",
        lambda: network_with('{ type = "fc", units = 1000000 }', 8192),
        INSPECT,
        "past the limit",
    ),
    "an input of 100,000 pixels a side": Case(
        "x.toml", lambda: network_with('{ type = "relu" }', 100_000), INSPECT, "8192"
    ),
    "TOML of 3 GB": Case("x.toml", lambda: PLAIN, INSPECT, "4 MB", 3 * 10**9),
    "TOML a million lists deep": Case("x.toml", lambda: "a = " + "[" * 10**6, INSPECT, "depth"),
    "an ONNX graph of 20 million nodes": Case(
        "x.onnx", lambda: onnx_with_nodes(20_000_000), IMPORT, "limit"
    ),
}


def prepare(box: Sandbox) -> None:
    box.classes("data", {"a": 2, "b": 2})
    box.write("net.toml", PLAIN)
    box.succeed(
        "train", "data", "--model", "net.toml", "--epochs", 1, "--device", "cpu", "--out", "run"
    )


def attempt(box: Sandbox, name: str) -> Ended:
    case = CASES[name]
    file = box.write(case.file, case.contents())
    if case.size:
        os.truncate(file, case.size)
    ended = box.measure(*shlex.split(case.command.format(case.file)), through=CAPS)
    file.unlink()
    shutil.rmtree(box / "cache", ignore_errors=True)
    assert ended.code == 2 and case.reason in ended.last_line(), (name, ended)
    return ended
