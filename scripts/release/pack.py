"""Writes a folder as a .tar.xz.

An xz file may be several streams in a row. Each large file gets its own, so that they are packed in
parallel and kept for the next time: the libraries take a minute and seldom change.
"""

import hashlib
import lzma
import os
import platform
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import pairwise
from pathlib import Path

from .tools import BUILD

LARGE = 1 << 20
KEPT = BUILD / "packed"


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)  # a fraction would need a header of its own
    return member


def pieces(folder: Path) -> Iterator[bytes]:
    """The tar, cut before and after each large file's contents."""
    tar = BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        # Folders get no entries, which would change the modes of those that the user has.
        for file in sorted(path for path in folder.rglob("*") if not path.is_dir()):
            archive.add(file, file.relative_to(folder), filter=without_owner)
    tar.seek(0)
    with tarfile.open(fileobj=tar) as archive:
        large = [member for member in archive if member.size >= LARGE]
    cuts = [cut for each in large for cut in (each.offset_data, each.offset_data + each.size)]
    whole = tar.getvalue()
    return (whole[start:end] for start, end in pairwise([0, *cuts, len(whole)]))


def stream(piece: bytes) -> bytes:
    kept = KEPT / hashlib.sha256(piece).hexdigest()
    if not kept.exists():
        branches = [{"id": lzma.FILTER_X86}] if platform.machine() == "x86_64" else []
        filters = [*branches, {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 26}]
        write_whole(kept, lzma.compress(piece, filters=filters))
    return kept.read_bytes()


def write_whole(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(contents)
    partial.replace(path)


def pack(folder: Path, archive: Path) -> None:
    parts = list(pieces(folder))
    largest_first = sorted(set(parts), key=len, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        streams = dict(zip(largest_first, pool.map(stream, largest_first), strict=True))
    write_whole(archive, b"".join(streams[part] for part in parts))
