"""Text encoding detection."""

import re

import chardet

_NON_ASCII_WORD = re.compile(r"\w{0,12}[^\x00-\x7f]\w{0,12}")


def detect_encoding(content: bytes) -> tuple[str, list[str]]:
    """Return the encoding of `content`, which may be only the start of a file, and a note if that is a guess."""
    encoding = chardet.detect(content, max_bytes=len(content) or 1, prefer_superset=False)["encoding"]
    if encoding is None:
        raise ValueError("it is not text, a workbook or Parquet; if it is text, specify its --encoding")
    if encoding == "ascii" or encoding.lower().startswith("utf"):
        return encoding.replace("ascii", "utf-8"), []
    word = _NON_ASCII_WORD.search(content.decode(encoding, "replace"))
    example = f", in which it has {word[0]!r}" if word else ""
    return encoding, [f"Took the text for {encoding}{example}; if that is garbled, specify the --encoding."]
