"""Wrap and truncate labels at word boundaries. Distinct texts always get distinct labels."""

import itertools
import operator
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable

from hornbeam.draw.shapes import estimate_text_width


def _wrap_text(text: str, width: int) -> list[str]:
    is_wide_script = estimate_text_width(text, 1) >= 0.85 * len(text) and not text.isascii()  # CJK text has no spaces
    width = width * 2 // 3 if is_wide_script else width
    return textwrap.wrap(text, width, break_long_words=is_wide_script, break_on_hyphens=False) or [text]


def _build_candidates(text: str, width: int, max_lines: int) -> list[tuple[str, ...]]:
    """Return three labels for `text`, shortest first: its prefix, its prefix and suffix, and the full text."""
    lines = _wrap_text(text, width)
    if len(lines) <= max_lines:
        return [tuple(lines)] * 3
    prefix = (*lines[: max_lines - 1], lines[max_lines - 1] + " …")
    return [prefix, (lines[0] + " …", *lines[max(len(lines) - max(max_lines - 1, 2), 1) :]), tuple(lines)]


def wrap_labels(texts: Iterable[str], width: int, max_lines: int) -> dict[str, list[str]]:
    """Map each of `texts` to lines of about `width` characters, truncated to `max_lines` unless labels collide."""
    candidates = {text: _build_candidates(text, width, max_lines) for text in texts}
    selected_indices = dict.fromkeys(candidates, 0)
    for _ in range(2):
        texts_by_label = defaultdict(list)
        for text, index in selected_indices.items():
            texts_by_label[candidates[text][index]].append(text)
        for text in (text for group in texts_by_label.values() if len(group) > 1 for text in group):
            selected_indices[text] += 1
    return {text: list(candidates[text][index]) for text, index in selected_indices.items()}


def truncate_labels(texts: Iterable[str], width: int) -> list[str]:
    texts = list(texts)
    labels = wrap_labels(texts, width, 1)
    return [" ".join(labels[text]) for text in texts]


def _truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def shorten_labels(texts: Iterable[str], width: float) -> dict[str, str]:
    """Map each of `texts` to about `width` ems. Those with a long common prefix keep the part where they differ."""
    sorted_texts, labels = sorted(set(texts)), {}
    for index, text in enumerate(sorted_texts):
        length = int(width * len(text[:100]) / (estimate_text_width(text[:100], 1) or 1))
        neighbours = (other for other in sorted_texts[max(index - 1, 0) : index + 2] if other != text)
        prefix_length = max((_measure_common_prefix(text, other) for other in neighbours), default=0)
        labels[text] = _truncate_text(text, length)
        if len(text) > length and prefix_length > length - 4:
            head, tail_length = text[: length // 3], length - length // 3 - 1
            start = min(prefix_length - tail_length // 2, len(text) - tail_length)
            labels[text] = f"{head}…{_truncate_text(text[start:], tail_length)}"
    counts = Counter(labels.values())
    return {text: label if counts[label] == 1 else text for text, label in labels.items()}


def _measure_common_prefix(text: str, other: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, text, other, strict=False)))
