"""Export to a PMML 4.4 `TreeModel`, or to a `MiningModel` for a sum of trees.

A first child's predicate fully specifies the rows routed to it, including missing values and surrogates, and the second
child matches all others. So nothing depends on `missingValueStrategy`, which engines implement inconsistently.
"""

import functools
import math
import re
import sys
from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import quoteattr

from hornbeam import __version__
from hornbeam.data.schema import Column, level_to_text
from hornbeam.data.units import Percentages
from hornbeam.export.control_flow import Syntax, format_branch_predicate
from hornbeam.export.naming import reserve_unique_name
from hornbeam.export.units import convert_percentages, format_unit_notes
from hornbeam.model.base import BaseModel
from hornbeam.model.conditions import Condition, Splits
from hornbeam.model.ensemble import Ensemble, get_readable_model
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.objectives.scores import TIE
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.files import FilePath, emit_text

_MAX_DEPTH = 80  # recent versions of Java reject XML nested more than 100 levels deep
_MIN_INTEGER = -(2**31)  # JPMML stores an integer in 32 bits
_NUMBER_TYPE = {"optype": "continuous", "dataType": "double"}
_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ARRAY_SAFE_TEXT = re.compile(r"[\w.+-]+( [\w.+-]+)*")  # engines differ on the escapes that other texts would need


def export_pmml(model: Any, path: FilePath | None = None, *, percentages: Percentages = "shares") -> str:
    """Export `model` as a PMML 4.4 document with the outputs `prediction`, `proba_CLASS` for each class, and `leaf`.

    Args:
        model: A fitted CART estimator, or a tree sum, which has no `leaf`.
        path: Also write the document here.
        percentages: For a column that had percentages in training, `"shares"` takes 0.12 for 12%, and `"points"` 12.

    Examples:
        >>> from hornbeam import CARTRegressor, export_pmml
        >>> print(export_pmml(CARTRegressor(pruning=None).fit({"age": [20, 60]}, [1.0, 3.0])))
        <?xml version="1.0" encoding="UTF-8"?>
        <PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
        ...
    """
    fitted = convert_percentages(get_readable_model(model, "PMML"), percentages)
    _check_exportable(fitted)
    return emit_text("\n".join(_iter_document_lines(fitted)) + "\n", path)


def _check_exportable(model: BaseModel) -> None:
    advice = "export to SQL or Python"
    if isinstance(model, Model) and model.predictor.is_fractional:
        raise ValueError(
            f"PMML engines cannot divide rows at missing values, as ID3 and C4.5 do; use CART, or {advice}"
        )
    if any(tree.depth > _MAX_DEPTH for tree in model.trees):
        raise ValueError(f"PMML engines may not read a tree deeper than {_MAX_DEPTH}; prune it, or {advice}")
    if isinstance(model, Ensemble) and model.target.n_classes > 2 and _has_decision_rule(model):
        raise ParameterError(t"PMML cannot apply `threshold` or `costs` to a sum of three or more classes; {advice}")
    for column in model.used_columns:
        if column.is_time:
            raise ValueError(
                f"some PMML engines score dates and times wrongly, and {column.name!r} holds {column.kind}s; "
                f"convert it to a number and fit again, or {advice}"
            )


@functools.lru_cache(4096)  # a large tree repeats the same few names and classes many times
def _quote_text(text: str) -> str:
    if _INVALID_XML_CHARACTER.search(text):
        raise ValueError(f"PMML cannot hold the text {text!r}, which has a control character; export to Python")
    return quoteattr(text)


def _quote_value(value: Any) -> str:
    return _quote_text(value) if isinstance(value, str) else f'"{str(value).lower()}"'


def _format_start_tag(tag: str, **attributes: Any) -> str:
    formatted_attributes = [f" {name}={_quote_value(value)}" for name, value in attributes.items()]
    return f"<{tag}{''.join(formatted_attributes)}>"


def _format_empty_element(tag: str, **attributes: Any) -> str:
    return _format_start_tag(tag, **attributes).removesuffix(">") + "/>"


def _format_element(tag: str, lines: list[str], **attributes: Any) -> list[str]:
    if not lines:
        return [_format_empty_element(tag, **attributes)]
    return [_format_start_tag(tag, **attributes), *(f"  {line}" for line in lines), f"</{tag}>"]


def _infer_data_type(values: list[Any]) -> str:
    if any(isinstance(value, str) for value in values):
        return "string"
    if values and all(isinstance(value, bool) for value in values):
        return "boolean"
    if not values or not all(isinstance(value, int) for value in values):
        return "double"
    if min(values) >= _MIN_INTEGER and max(values) < -_MIN_INTEGER:
        return "integer"
    return "double" if all(float(value) == value for value in values) else "string"


def _has_decision_rule(model: BaseModel) -> bool:
    return model.threshold is not None or model.costs is not None


def _format_mining_schema(names: list[str], target: str | None = None) -> list[str]:
    fields = [_format_empty_element("MiningField", name=name) for name in names]
    return _format_element(
        "MiningSchema", fields + [_format_empty_element("MiningField", name=target, usageType="target")] * bool(target)
    )


def _format_tree_model(model: Model, target: str | None, outputs: list[str]) -> list[str]:
    schema = _format_mining_schema([column.name for column in model.used_columns], target)
    return _format_element(
        "TreeModel",
        [*schema, *_format_element("Output", outputs), *_iter_node_lines(model, model.target.classes.tolist())],
        functionName=model.objective.task,
        algorithmName="CART",
        missingValueStrategy="none",
        splitCharacteristic="binarySplit" if model.tree.nodes["n_children"].max() <= 2 else "multiSplit",
    )


def _format_sum_model(ensemble: Ensemble, target: str, outputs: list[str], used_names: set[str]) -> list[str]:
    """Return a chain of the trees, followed by a regression that adds their outputs and applies the link."""
    names = [reserve_unique_name(f"tree_{index}", used_names) for index in range(len(ensemble.members))]
    models = [
        _format_tree_model(
            model,
            None,
            [
                _format_empty_element(
                    "OutputField", name=name, **_NUMBER_TYPE, feature="predictedValue", isFinalResult=False
                )
            ],
        )
        for name, model in zip(names, ensemble.member_models)
    ]
    categories = [{"targetCategory": label} for label in ensemble.target.classes.tolist()] or [{}]
    tables = (
        _format_element("RegressionTable", [], intercept=0.0, **categories.pop(0))
        if ensemble.link_name == "logit"
        else []
    )
    for score_index, (base, category) in enumerate(zip(ensemble.base_scores.tolist(), categories)):
        predictors = [
            _format_empty_element("NumericPredictor", name=name, coefficient=ensemble.display_sign)
            for name, member in zip(names, ensemble.members)
            if member.score_index == score_index
        ]
        tables += _format_element("RegressionTable", predictors, intercept=base, **category)
    task, method = ensemble.objective.task, {"identity": "none", "log": "exp"}.get(ensemble.link_name, "softmax")
    models.append(
        _format_element(
            "RegressionModel",
            [*_format_mining_schema(names, target), *tables],
            functionName=task,
            normalizationMethod=method,
        )
    )
    segments = [line for model in models for line in _format_element("Segment", ["<True/>", *model])]
    schema = _format_mining_schema([column.name for column in ensemble.used_columns], target)
    segmentation = _format_element("Segmentation", segments, multipleModelMethod="modelChain")
    return _format_element(
        "MiningModel", [*schema, *_format_element("Output", outputs), *segmentation], functionName=task
    )


def _format_decision(ensemble: Ensemble, probability_names: list[str]) -> list[str]:
    """Return the expression for the class of two that the threshold or the costs of `ensemble` select."""
    classes, label, cutoff = ensemble.target.classes.tolist(), ensemble.target.event or 0, ensemble.threshold
    if cutoff is None:
        assert ensemble.costs is not None
        label, cutoff = 0, float(ensemble.costs[1, 0] / ensemble.costs.sum())

    def format_constant(value: Any, data_type: str) -> str:
        return f"{_format_start_tag('Constant', dataType=data_type)}{_quote_value(value)[1:-1]}</Constant>"

    operands = [
        _format_empty_element("FieldRef", field=probability_names[label]),
        format_constant(cutoff - TIE, "double"),
    ]
    labels = [format_constant(classes[index], _infer_data_type(classes)) for index in (label, 1 - label)]
    return _format_element(
        "Apply", [*_format_element("Apply", operands, function="greaterOrEqual"), *labels], function="if"
    )


def _iter_document_lines(model: BaseModel) -> Iterator[str]:
    columns = model.used_columns
    used_names = {column.name for column in columns}  # columns, the target and the outputs share one set of names
    classes = model.target.classes.tolist()
    type_attributes = {"optype": "categorical" if classes else "continuous", "dataType": _infer_data_type(classes)}
    prediction = {"name": reserve_unique_name("prediction", used_names), **type_attributes}
    probability_names = [reserve_unique_name(f"proba_{name}", used_names) for name in model.target.class_names]
    outputs = [
        _format_empty_element("OutputField", name=name, **_NUMBER_TYPE, feature="probability", value=label)
        for name, label in zip(probability_names, classes)
    ]
    if isinstance(model, Ensemble) and classes and _has_decision_rule(model):
        outputs += _format_element(
            "OutputField", _format_decision(model, probability_names), **prediction, feature="transformedValue"
        )
    else:
        outputs.insert(0, _format_empty_element("OutputField", **prediction, feature="predictedValue"))
    if isinstance(model, Model):
        field = {"name": reserve_unique_name("leaf", used_names), "optype": "categorical", "dataType": "string"}
        outputs.append(_format_empty_element("OutputField", **field, feature="entityId"))

    target = reserve_unique_name(model.target.name, used_names)
    fields = [line for column in columns for line in _format_data_field(column)]
    fields += _format_element(
        "DataField", [_format_empty_element("Value", value=label) for label in classes], name=target, **type_attributes
    )
    if isinstance(model, Ensemble):
        model_lines = _format_sum_model(model, target, outputs, used_names)
    else:
        model_lines = _format_tree_model(get_fitted_model(model), target, outputs)
    header_attributes = {"description": " ".join(notes)} if (notes := format_unit_notes(model)) else {}
    header = _format_element(
        "Header", [_format_empty_element("Application", name="Hornbeam", version=__version__)], **header_attributes
    )
    dictionary = _format_element("DataDictionary", fields, numberOfFields=len(columns) + 1)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from _format_element(
        "PMML", [*header, *dictionary, *model_lines], xmlns="http://www.dmg.org/PMML-4_4", version="4.4"
    )


def _format_data_field(column: Column) -> list[str]:
    """Return the `DataField` for `column`. It lists no valid values, since engines do not score an unlisted level."""
    missing: list[Any] = list(column.missing_numbers)
    if column.is_text:
        missing = sorted({*column.missing_texts, *(text for text, level in column.spellings.items() if level is None)})
    data_type = _infer_data_type(list(column.levels))
    is_number = data_type in ("integer", "double")  # also for levels, since the level 3 may arrive as 3.0
    values = [
        _format_empty_element("Value", value=value, property="missing") for value in ["NaN"] * is_number + missing
    ]
    if (limit := column.max_magnitude) is not None:  # a value outside it is invalid, and gets no prediction
        values.insert(
            0, _format_empty_element("Interval", closure="closedClosed", leftMargin=-limit, rightMargin=limit)
        )
    return _format_element(
        "DataField",
        values,
        name=column.name,
        optype="continuous" if is_number else "categorical",
        dataType="double" if is_number else data_type,
    )


def _iter_node_lines(model: Model, classes: list[Any]) -> Iterator[str]:
    tree, splits = model.tree, Splits(model)
    syntax = Syntax(
        _format_predicate,
        lambda a, b: _format_compound_predicate("and", [a, b]),
        lambda a, b: _format_compound_predicate("or", [a, b]),
    )
    outcomes, counts, depths = model.outcomes.tolist(), tree.nodes["count"].tolist(), tree.nodes["depth"].tolist()
    open_node_count = 0
    for node in tree.iter_depth_first():
        for depth in range(open_node_count - 1, depths[node] - 1, -1):
            yield "  " * depth + "</Node>"
        open_node_count = depths[node] + 1
        parent = tree.parents[node]
        siblings = tree.children(max(parent, 0))
        has_predicate = node in siblings[:-1]
        indent = "  " * depths[node]
        yield indent + _format_start_tag("Node", id=node, score=outcomes[node], recordCount=counts[node])
        predicate = (
            format_branch_predicate(splits[parent], node - siblings.start, syntax) if has_predicate else "<True/>"
        )
        yield f"{indent}  {predicate}"
        for label, probability in zip(classes, model.values[node].tolist()):
            attributes = {"recordCount": probability * counts[node], "probability": probability}
            yield f"{indent}  {_format_empty_element('ScoreDistribution', value=label, **attributes)}"
    for depth in range(open_node_count - 1, -1, -1):
        yield "  " * depth + "</Node>"


def _format_compound_predicate(operator: str, predicates: list[str]) -> str:
    if len(predicates) == 1:
        return predicates[0]
    return (
        _format_start_tag("CompoundPredicate", booleanOperator=operator) + "".join(predicates) + "</CompoundPredicate>"
    )


def _format_simple_predicate(column: Column, operator: str, **value: Any) -> str:
    return _format_empty_element("SimplePredicate", field=column.name, operator=operator, **value)


def _format_predicate(condition: Condition) -> str:
    """Return a predicate that is true where `condition` holds, and false or unknown elsewhere."""
    column = condition.column
    if condition.only_missing and not condition.negated:
        return _format_simple_predicate(column, "isMissing") if condition.missing else "<False/>"
    if condition.levels:
        test = _format_membership_predicate(condition)
    elif condition.above == -math.inf:  # not every engine parses infinity
        test = _format_simple_predicate(column, "greaterOrEqual", value=-sys.float_info.max)
    elif condition.at_most == -math.inf:
        test = _format_simple_predicate(column, "lessThan", value=-sys.float_info.max)
    elif condition.above is not None:
        test = _format_simple_predicate(column, "greaterThan", value=condition.above)
    elif condition.at_most is not None:
        test = _format_simple_predicate(column, "lessOrEqual", value=condition.at_most)
    else:
        test = _format_simple_predicate(column, "isNotMissing")
    return (
        _format_compound_predicate("or", [test, _format_simple_predicate(column, "isMissing")])
        if condition.missing
        else test
    )


def _format_membership_predicate(condition: Condition) -> str:
    column = condition.column
    values = [column.levels[level] for level in sorted(condition.levels)]
    if column.is_text:
        alternative_spellings = [text for text, level in column.spellings.items() if level in values]
        values = [*map(level_to_text, values), *alternative_spellings]
    if column.is_text and len(values) > 1 and all(_ARRAY_SAFE_TEXT.fullmatch(str(value)) for value in values):
        array = _format_start_tag("Array", type="string") + " ".join(f'"{value}"' for value in values) + "</Array>"
        operator = "isNotIn" if condition.negated else "isIn"
        return (
            _format_start_tag("SimpleSetPredicate", field=column.name, booleanOperator=operator)
            + array
            + "</SimpleSetPredicate>"
        )
    if condition.negated:
        return _format_compound_predicate(
            "and", [_format_simple_predicate(column, "notEqual", value=value) for value in values]
        )
    return _format_compound_predicate(
        "or", [_format_simple_predicate(column, "equal", value=value) for value in values]
    )
