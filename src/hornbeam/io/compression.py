"""Compressed files and archives."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from compression import zstd
from typing import IO, Any

from hornbeam.utils import limits

ZIP_MAGIC = b"PK\x03\x04"
DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)

_MODULE_BY_MAGIC: dict[bytes, Any] = {
    b"\x1f\x8b": gzip,
    b"BZh.1AY&SY": bz2,
    b"\xfd7zXZ\x00": lzma,
    rb"\(\xb5/\xfd": zstd,
}


def find_decompressor(content: bytes) -> Any:
    """Return the compression module whose magic number `content` starts with, or None."""
    return next((module for magic, module in _MODULE_BY_MAGIC.items() if re.match(magic, content)), None)


def decompress_content(content: bytes) -> bytes:
    """Decompress `content`, or extract it if it is a single-file archive. Return any other content unchanged."""
    if module := find_decompressor(content):
        return _read_within_limit(module.open(io.BytesIO(content)), len(content))
    if content.startswith(ZIP_MAGIC):
        archive = zipfile.ZipFile(io.BytesIO(content))
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        _check_size(sum(member.file_size for member in archive.infolist()), len(content))
        if len(names) == 1:
            return archive.read(names[0])
        if not {"[Content_Types].xml", "mimetype"} & set(names):
            raise ValueError(f"the archive contains {len(names)} files, where one table is expected")
    return content


def _check_size(size: int, compressed_size: int) -> None:
    max_size = max(limits.MAX_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_size)
    limits.check_count(size, max_size, "unpacked bytes for a file so small (if it is a table, decompress it first)")


def _read_within_limit(stream: IO[bytes], compressed_size: int) -> bytes:
    buffer = io.BytesIO()
    while buffer.write(stream.read(1 << 22)):
        _check_size(buffer.tell(), compressed_size)
    return buffer.getvalue()
