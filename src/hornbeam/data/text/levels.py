"""Matching of texts that are spelling variants of one level."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hornbeam.data.schema import Column, Level, level_to_text

_MAX_TYPO_FRACTION = 0.01  # relative to the row count of the most frequent spelling
_MIN_DOMINANT_SPELLING_ROWS = 5
PADDED_CODE = re.compile(r"0\d+", re.ASCII)


def normalize_whitespace(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalize_column_name(name: str) -> str:
    """Return `name` without case, whitespace and separators, for comparing column names."""
    return re.sub(r"[\s_.-]", "", fold_case(name))


def _are_one_level(rows_by_spelling: Counter[str]) -> bool:
    """Return whether the keys of `rows_by_spelling` are case styles of a word or rare typos, unlike AA, Aa and aa."""
    (_, max_count), *others = rows_by_spelling.most_common()
    if max_count >= _MIN_DOMINANT_SPELLING_ROWS and all(
        rows <= max(_MAX_TYPO_FRACTION * max_count, 1) for _, rows in others
    ):
        return True
    word = fold_case(next(iter(rows_by_spelling)))
    styles = {word, word.upper(), word.title(), word.capitalize()}
    is_word = sum(map(str.isalpha, word)) > 2 or word in ("no", "ok")
    return is_word and all(unicodedata.normalize("NFKC", text) in styles for text in rows_by_spelling)


def merge_spellings(rows_by_text: Mapping[str, int]) -> dict[str, str]:
    """Map each key of `rows_by_text` to its level: itself with normalized whitespace, or its most frequent variant."""
    normalized = {text: normalize_whitespace(text) for text in rows_by_text}
    keys = {text: fold_case(text) for text in set(normalized.values())}
    if len(set(keys.values())) == len(keys):
        return normalized
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text in sorted(rows_by_text):
        groups[keys[normalized[text]]][normalized[text]] += rows_by_text[text]
    most_frequent = {key: group.most_common(1)[0][0] for key, group in groups.items() if _are_one_level(group)}
    return {text: most_frequent.get(keys[spelling], spelling) for text, spelling in normalized.items()}


def derive_level_aliases(levels: Sequence[str]) -> dict[str, str]:
    """Map the texts that data frames and databases produce, after parsing TRUE or 007, to the original `levels`."""
    boolean_levels = {level.lower(): level for level in levels} if len(levels) <= 2 else {}
    aliases: dict[str, str] = {}
    if len(boolean_levels) == len(levels) and boolean_levels.keys() <= {"true", "false"}:
        for word, level in boolean_levels.items():
            aliases |= dict.fromkeys((word, word.title(), word.upper(), str(int(word == "true"))), level)
    padded = list(filter(PADDED_CODE.fullmatch, levels))
    unpadded_counts = Counter(level.lstrip("0") or "0" for level in padded)
    aliases |= {unpadded: level for level in padded if unpadded_counts[unpadded := level.lstrip("0") or "0"] == 1}
    return {text: aliases[text] for text in sorted(aliases.keys() - set(levels))}


def _index_levels(column: Column, get_key: Callable[[str], Any]) -> dict[Any, Level | None]:
    levels_by_key: dict[Any, Level | None] = {}
    for text, level in [*((level_to_text(level), level) for level in column.levels), *column.spellings.items()]:
        key = get_key(text)
        levels_by_key[key] = level if levels_by_key.get(key, level) == level else None  # None if the key is ambiguous
    levels_by_key.pop(None, None)
    return levels_by_key


def index_levels_by_folded_text(column: Column) -> dict[str, Level | None]:
    return _index_levels(column, fold_case)


def index_levels_by_number(column: Column) -> dict[float, Level | None]:
    return _index_levels(column, _parse_number)


def find_matching_levels(texts: Sequence[str], column: Column) -> list[Level | None]:
    """Return, for each of the unseen `texts`, the unique level of `column` that it is a variant of, or None."""
    exact = {level_to_text(level): level for level in column.levels}
    by_text = index_levels_by_folded_text(column)
    by_number: Mapping[Any, Level | None] = index_levels_by_number(column)
    return [
        exact.get(normalize_whitespace(text), by_text.get(fold_case(text), by_number.get(_parse_number(text))))
        for text in texts
    ]


def _parse_number(text: str) -> float | None:
    """Parse `text` as a float, so that 3 matches 3.0. Return None for a non-number or a code such as 007."""
    text = text.strip()
    try:
        return None if len(text) > 15 or PADDED_CODE.match(text) else float(text)
    except ValueError:
        return None
