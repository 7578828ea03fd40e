"""Export to a Python module that depends only on the standard library."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hornbeam.data.schema import Column, level_to_text
from hornbeam.data.text.levels import PADDED_CODE, index_levels_by_folded_text
from hornbeam.data.units import Percentages
from hornbeam.export.control_flow import iter_fractional_branches, iter_statements, make_infix_syntax
from hornbeam.export.units import convert_percentages
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.conditions import Condition
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.objectives.scores import TIE
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.utils import limits
from hornbeam.utils.files import FilePath, emit_text
from hornbeam.utils.formatting import escape_control_characters

_HEADER_SOURCE = '''"""A model, exported by Hornbeam.

A row is a dict by column name, or a sequence in the order of COLUMNS. None and NaN are missing values.
"""

import datetime
import math
import unicodedata
'''

_LEAF_SOURCE = '''def leaf(row):
    """The number of the row's leaf."""
    row = read(row)'''

_FRACTIONAL_TEMPLATE = '''def arrivals(row):
    """Each leaf that the row reaches, its share of the row, and whether it lies on the heaviest way."""
    row, pending = read(row), [(0, 1.0, True)]
    while pending:
        node, share, main = pending.pop()
        if node in LEAVES:
            yield node, share, main
            continue
        column, threshold, branches, heaviest = SPLITS[node]
        value = row[column]
        if column in LEVELS:
            answer = LEVELS[column].index(value) if value in LEVELS[column] else None
        else:
            answer = None if missing(value) else value
        if answer is None:
            pending += [(child, share * part, main and child == heaviest) for child, part in branches[::-1] if part]
        else:
            pending.append((branches[answer if threshold is None else answer > threshold][0], share, main))


def leaf(row):
    """The number of the row's leaf. Where a missing value is divided, it follows the heaviest branch."""
    return next(node for node, _, main in arrivals(row) if main)


def predict_proba(row):
    """The probability of each class, in the order of CLASSES."""
    parts = [[share * p for p in LEAVES[node][1]] for node, share, _ in arrivals(row)]
    return [sum(column) for column in zip(*parts)]


def predict(row):
    """The first of the most probable classes."""
    probabilities = predict_proba(row){by_threshold}
    return next(label for label, p in zip(CLASSES, probabilities) if p >= max(probabilities) - {tie})
'''

_PREDICT_SOURCE = """def predict(row):
    return LEAVES[leaf(row)][0]
"""

_PREDICT_PROBA_SOURCE = '''def predict_proba(row):
    """The probability of each class, in the order of CLASSES."""
    return list(LEAVES[leaf(row)][1])
'''

_SCORES_TEMPLATE = '''BASE_SCORES = {base_scores}
TREES = [{trees}]


def scores(row):
    """The sums before the link. If two classes have one score, it is the log-odds of the second."""
    row = read(row)
    return [base + sum(tree(row) for tree in trees) for base, trees in zip(BASE_SCORES, TREES)]
'''

_SOFTMAX_TEMPLATE = """by_class = {first_score}scores(row)
    weights = [math.exp(score - max(by_class)) for score in by_class]
    return [weight / sum(weights) for weight in weights]"""

_SUM_CLASSES_TEMPLATE = '''def predict_proba(row):
    """The probability of each class, in the order of CLASSES."""
    {link}


def predict(row):
    probabilities = predict_proba(row){decision}
    return next(label for label, p in zip(CLASSES, probabilities) if p >= max(probabilities) - {tie})
'''

_COSTS_TEMPLATE = """
    costs = {costs}  # by predicted and true class
    probabilities = [-sum(cost * p for cost, p in zip(by_truth, probabilities)) for by_truth in costs]"""

_INPUT_PARSING_SOURCE = '''def missing(value):
    return value is None or type(value).__name__ == "NAType" or value != value


def microseconds(time):
    """A duration, a time of day, or the time since 1970 in UTC."""
    if isinstance(time, str):
        time = (datetime.time if time[2:3] == ":" else datetime.datetime).fromisoformat(time)
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(datetime.date(1970, 1, 1), time)
    if not isinstance(time, (datetime.datetime, datetime.timedelta)):
        time = datetime.datetime.combine(time, datetime.time())
    if isinstance(time, datetime.datetime):
        time -= datetime.datetime(1970, 1, 1, tzinfo=time.tzinfo and datetime.timezone.utc)
    return float(time // datetime.timedelta(microseconds=1))


def folded(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_level(name, value):
    if value in LEVELS[name]:
        return value
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.timezone.utc)
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not isinstance(value, str) and text in AMBIGUOUS_CODES.get(name, ()):
        raise ValueError(f"column {name!r} holds the number {value!r}, but its codes have leading zeros; pass text")
    if text in LEVELS[name] or text in SPELLINGS[name]:
        return SPELLINGS[name].get(text, text)
    if text.strip() in MISSING_WORDS[name]:
        return None
    return OTHER_SPELLINGS[name].get(folded(text), text)


def read_value(name, kind, value):
    """Text is taken only where it cannot mean anything else: as a plain number or an ISO time."""
    if isinstance(value, str) and (value in SPELLINGS[name] or value.strip() in MISSING_WORDS[name]):
        return math.nan
    try:
        if kind.endswith("number"):
            if isinstance(value, str) and kind == "formatted number":
                raise ValueError
            number = math.nan if float(value) in SPELLINGS[name] else float(value)
            if abs(number) > MAX_MAGNITUDES.get(name, math.inf):
                kind = f"number in the training unit, up to {MAX_MAGNITUDES[name]:g} (12% is 0.12)"
                raise ValueError
            return number
        if isinstance(value, str) and kind.endswith("date"):
            value = datetime.datetime.fromisoformat(value.strip())
        if bool(getattr(value, "tzinfo", None)) != (kind == "zoned date"):
            raise ValueError
        return microseconds(value)
    except ValueError:
        raise ValueError(f"column {name!r} holds {value!r}; pass a {kind.removeprefix('formatted ')}") from None


def read(row):
    """The values that the tree tests: a level or None, or a number, which is NaN if it is missing."""
    row = row if hasattr(row, "keys") else dict(zip(COLUMNS, row))
    values = {}
    for name, kind in KINDS.items():
        value = row[name] if name in row.keys() else {str(key).strip(): row[key] for key in row.keys()}[name]
        if kind == "level":
            values[name] = None if missing(value) else read_level(name, value)
        else:
            values[name] = math.nan if missing(value) else read_value(name, kind, value)
    return values
'''


def _get_input_kind(column: Column) -> str:
    if column.has_levels:
        return "level"
    if column.kind in ("date", "datetime"):
        return "zoned date" if column.utc else "date"
    if column.kind == "number" and column.format is not None and not column.format.takes_plain_text:
        return "formatted number"
    return column.kind


def _format_dict_literal(entries: dict[Any, Any]) -> str:
    return "{" + ", ".join(f"{key!r}: {_format_literal(value)}" for key, value in entries.items()) + "}"


def _find_ambiguous_codes(column: Column) -> list[str]:
    """Return the unpadded forms of the zero-padded levels of `column` that do not encode to the same level."""
    padded_levels = (level for level in column.levels if isinstance(level, str) and PADDED_CODE.fullmatch(level))
    return sorted(
        {
            unpadded
            for level in padded_levels
            if column.encode_level(unpadded := level.lstrip("0") or "0") != column.encode_level(level)
        }
    )


def _iter_spelling_tables(used_columns: list[Column]) -> Iterator[str]:
    spellings, folded_spellings, missing_tokens = {}, {}, {}
    for column in used_columns:
        as_text = {level_to_text(level): level for level in column.levels if not column.is_text}
        spellings[column.name] = _format_dict_literal(
            {**as_text, **column.spellings, **dict.fromkeys(column.missing_numbers)}
        )
        is_exact = column.format is not None and column.format.exact_spellings
        folded_levels = {} if is_exact else index_levels_by_folded_text(column)
        folded_spellings[column.name] = _format_dict_literal(
            {text: level for text, level in folded_levels.items() if level is not None}
        )
        missing_tokens[column.name] = repr(column.missing_texts)
    yield _format_table("SPELLINGS", spellings, "How training also wrote a level, or a missing value.")
    yield _format_table("OTHER_SPELLINGS", folded_spellings, "The levels in lower case.")
    yield _format_table("MISSING_WORDS", missing_tokens, "Other words for a missing value.")


def _format_literal(value: Any) -> str:
    return repr(value) if not isinstance(value, float) or math.isfinite(value) else f"float('{value}')"


def _format_threshold(column: Column, threshold: float) -> str:
    if column.kind == "duration":
        return f"microseconds({column.decode_value(threshold)!r})"
    return f"microseconds({column.format_encoded_value(threshold)!r})" if column.is_time else repr(threshold)


def _format_condition(condition: Condition) -> str:
    column, value = condition.column, f"row[{condition.column.name!r}]"
    if column.has_levels:
        levels = [_format_literal(column.levels[level]) for level in sorted(condition.levels)]
        levels += ["None"] * (condition.missing != condition.negated)
        if len(levels) == 1 and levels != ["None"]:
            return f"{value} {'!=' if condition.negated else '=='} {levels[0]}"
        return f"{value} {'not in' if condition.negated else 'in'} {{{', '.join(levels)}}}"
    if condition.only_missing:
        return f"missing({value})" if condition.missing else "False"
    if condition.above is not None:
        test = f"{value} > {_format_threshold(column, condition.above)}"
    else:
        test = (
            f"not missing({value})"
            if condition.at_most is None
            else f"{value} <= {_format_threshold(column, condition.at_most)}"
        )
    return f"{test} or missing({value})" if condition.missing else test


def _iter_branch_lines(model: Model, format_leaf: Callable[[int], str]) -> Iterator[str]:
    for nesting, test, leaf in iter_statements(model, make_infix_syntax(_format_condition, "and", "or")):
        indent = "    " * (nesting + 1)
        if test is not None:
            yield f"{indent}if {test}:"
        if leaf is not None:
            yield f"{indent}{'    ' * (test is not None)}return {format_leaf(leaf)}"


def _format_splits(model: Model) -> dict[int, str]:
    literals, thresholds = {}, model.tree.threshold.tolist()
    for node, group in itertools.groupby(iter_fractional_branches(model), key=lambda branch: branch.parent):
        branches = list(group)
        column, threshold = branches[0].condition.column, thresholds[node]
        heaviest = next(branch.child for branch in branches if branch.is_heaviest)
        shares = [(branch.child, branch.share) for branch in branches]
        literals[node] = (
            f"({column.name!r}, {None if math.isnan(threshold) else _format_literal(threshold)}, {shares}, {heaviest})"
        )
    return literals


def _format_table(name: str, entries: dict[Any, str], comment: str) -> str:
    return "\n".join(
        [f"# {comment}", f"{name} = {{", *(f"    {key!r}: {text}," for key, text in entries.items()), "}\n"]
    )


def _iter_constants(model: BaseModel) -> Iterator[str]:
    used_columns = model.used_columns
    yield f"COLUMNS = {model.schema.names!r}"
    if model.target.n_classes:
        yield f"CLASSES = {model.target.classes.tolist()!r}"
    kinds = {c.name: repr(_get_input_kind(c)) for c in used_columns}
    yield "\n" + _format_table("KINDS", kinds, "The columns that the tree uses.")
    yield _format_table(
        "LEVELS",
        {c.name: f"[{', '.join(map(_format_literal, c.levels))}]" for c in used_columns if c.has_levels},
        "As in training.",
    )
    yield from _iter_spelling_tables(used_columns)
    codes = {c.name: repr(texts) for c in used_columns if (texts := _find_ambiguous_codes(c))}
    yield _format_table("AMBIGUOUS_CODES", codes, "Numbers that could stand for a code with leading zeros.")
    magnitudes = {c.name: repr(c.max_magnitude) for c in used_columns if c.max_magnitude is not None}
    yield _format_table("MAX_MAGNITUDES", magnitudes, "A number beyond this must be in another unit than in training.")
    if isinstance(model, Model):
        yield from _iter_tree_constants(model)


def _iter_tree_constants(model: Model) -> Iterator[str]:
    if model.predictor.is_fractional:
        yield _format_table(
            "SPLITS",
            _format_splits(model),
            "Node: column, threshold, (child, share of a missing value) by answer, heaviest child.",
        )
    leaves = np.flatnonzero(model.tree.is_leaf)
    outcomes, values = model.outcomes[leaves].tolist(), model.values[leaves].tolist()
    leaf_literals = {
        leaf: repr((o, tuple(v)) if bool(model.target.n_classes) else (o,))
        for leaf, o, v in zip(leaves.tolist(), outcomes, values)
    }
    yield _format_table("LEAVES", leaf_literals, "Leaf: prediction" + ", probabilities." * bool(model.target.n_classes))


def _format_threshold_override(model: BaseModel) -> str:
    if model.threshold is None:
        return ""
    event = f"probabilities[{model.target.event}]"
    return f"\n    {event} = 2 if {event} >= {model.threshold - TIE!r} else -1  # the threshold decides on the event"


def _list_tree_functions(model: Model) -> list[str]:
    if model.predictor.is_fractional:
        return [_FRACTIONAL_TEMPLATE.format(tie=TIE, by_threshold=_format_threshold_override(model))]
    outcomes = summarize_nodes(model).predictions
    lines = _iter_branch_lines(model, lambda leaf: f"{leaf}  # {escape_control_characters(outcomes[leaf])}")
    return [
        "\n".join([_LEAF_SOURCE, *lines, ""]),
        _PREDICT_SOURCE,
        *[_PREDICT_PROBA_SOURCE] * bool(model.target.n_classes),
    ]


def _list_sum_functions(ensemble: Ensemble) -> list[str]:
    limits.check_count(ensemble.leaf_value_count, limits.MAX_SOURCE_LEAVES, "leaves for a Python module (use ONNX)")
    functions, trees = list[str](), []
    for score_index in range(len(ensemble.base_scores)):
        first = len(functions)
        for model, values in ensemble.list_addends(score_index):
            lines = _iter_branch_lines(model, list(map(repr, values.tolist())).__getitem__)
            functions.append("\n".join([f"def tree_{len(functions)}(row):", *lines, ""]))
        trees.append(f"[{', '.join(f'tree_{index}' for index in range(first, len(functions)))}]")
    functions.append(_SCORES_TEMPLATE.format(base_scores=ensemble.base_scores.tolist(), trees=", ".join(trees)))
    if not ensemble.target.n_classes:
        score = "scores(row)[0]"
        return [
            *functions,
            f"def predict(row):\n    return {score if ensemble.link_name == 'identity' else f'math.exp({score})'}\n",
        ]
    decision = _format_threshold_override(ensemble)
    if ensemble.costs is not None and not decision:
        decision = _COSTS_TEMPLATE.format(costs=(ensemble.costs / ensemble.costs.max()).T.tolist())
    link = _SOFTMAX_TEMPLATE.format(first_score="[0.0] + " * (ensemble.link_name == "logit"))
    link = "return scores(row)" if ensemble.link_name == "identity" else link
    return [*functions, _SUM_CLASSES_TEMPLATE.format(link=link, decision=decision, tie=TIE)]


def export_python(model: Any, path: FilePath | None = None, *, percentages: Percentages = "shares") -> str:
    """Export `model` as a Python module with `predict(row)`, `leaf(row)` and, for classes, `predict_proba(row)`.

    An ensemble has `scores(row)` in place of `leaf(row)`.

    Args:
        model: A fitted estimator.
        path: Also write the module here.
        percentages: For a column that had percentages in training, `"shares"` takes 0.12 for 12%, and `"points"` 12.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_python
        >>> module = {}
        >>> exec(export_python(ID3Classifier().fit(*datasets.load_tennis())), module)
        >>> module["predict"]({"outlook": "sunny", "humidity": "high", "wind": None})
        'no'
    """
    fitted = convert_percentages(get_any_model(model), percentages)
    functions = (
        _list_sum_functions(fitted) if isinstance(fitted, Ensemble) else _list_tree_functions(get_fitted_model(fitted))
    )
    return emit_text(
        "\n\n".join([_HEADER_SOURCE, *functions, _INPUT_PARSING_SOURCE, "\n".join(_iter_constants(fitted))]), path
    )
