"""The CTEs that add up an ensemble's scores, or a scorecard's points."""

import itertools

from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.sql.scoring import Routing, build_decision_expressions, format_select, iter_case_lines
from hornbeam.model.ensemble import Ensemble
from hornbeam.presentation.scorecard import Characteristic, Scorecard
from hornbeam.utils import limits

_MAX_TERMS_PER_SUM = 50  # engines limit the depth of an expression, and each + adds a level


def _format_sum(terms: list[str]) -> str:
    while len(terms) > _MAX_TERMS_PER_SUM:
        terms = [
            f"({_format_sum(list(batch))})" for batch in itertools.batched(terms, _MAX_TERMS_PER_SUM, strict=False)
        ]
    return "\n    + ".join(terms)


def _format_score(ensemble: Ensemble, score_index: int, renderer: SqlRenderer) -> str:
    terms = [renderer.format_value(float(ensemble.base_scores[score_index]))]
    for model, values in ensemble.list_addends(score_index):
        literals = list(map(renderer.format_value, values.tolist()))
        terms.append("\n    ".join(iter_case_lines(model, renderer, literals.__getitem__)))
    return _format_sum(terms)


def build_sum_routing(ensemble: Ensemble, renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
    scores = {index: f"hornbeam_score{index}" for index in range(len(ensemble.base_scores))}
    if is_complemented := ensemble.target.n_classes == len(scores) == 2:  # one probability gives both
        del scores[0]
    leaf_count = sum(addend.model.tree.n_leaves for index in scores for addend in ensemble.list_addends(index))
    limits.check_count(leaf_count, limits.MAX_QUERY_LEAVES, "leaves for one query (use fewer trees, or export to ONNX)")
    sums = [f"{_format_score(ensemble, index, renderer)} AS {name}" for index, name in scores.items()]
    ctes = {"hornbeam_summed": format_select([*passthrough_columns, *sums], "hornbeam_input")}
    values = [name if ensemble.link_name == "identity" else f"EXP({name})" for name in scores.values()]
    if not ensemble.target.n_classes:
        return ctes, values
    if ensemble.link_name != "identity":
        weights = ["1"] * (ensemble.link_name == "logit") + values
        values = [f"{weight} / ({' + '.join(weights)})" for weight in weights]
    values = [f"ABS(1 - {values[0]})"] * is_complemented + values
    probabilities = [f"hornbeam_p{label}" for label in range(len(values))]
    shares = [f"{value} AS {name}" for value, name in zip(values, probabilities)]
    utilities = probabilities
    if ensemble.costs is not None and ensemble.threshold is None:
        utilities = [
            "("
            + " + ".join(f"{renderer.format_value(-cost)} * {name}" for cost, name in zip(costs, probabilities))
            + ")"
            for costs in (ensemble.costs / ensemble.costs.max()).T.tolist()
        ]
    best, prediction = build_decision_expressions(ensemble, utilities, renderer)
    ctes["hornbeam_linked"] = format_select([*passthrough_columns, *shares], "hornbeam_summed")
    ctes["hornbeam_scored"] = format_select(
        [*passthrough_columns, *probabilities, f"{best} AS hornbeam_best"], "hornbeam_linked"
    )
    return ctes, [prediction, *probabilities]


def _format_points(characteristic: Characteristic, renderer: SqlRenderer) -> str:
    """The ranges ascend, so each needs only its upper bound. The row of missing values alone comes last."""
    *rows, last_row = characteristic.rows
    conditions = (
        row.condition if row.condition.at_most is None else row.condition._replace(above=None) for row in rows
    )
    lines = [
        f"\n      WHEN {renderer.format_condition(condition)} THEN {row.points}"
        for condition, row in zip(conditions, rows)
    ]
    return f"CASE{''.join(lines)}\n      ELSE {last_row.points}\n    END"


def build_scorecard_routing(scorecard: Scorecard, renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
    terms = [str(scorecard.constant), *(_format_points(entry, renderer) for entry in scorecard.characteristics)]
    total = "\n    + ".join(terms) + " AS hornbeam_points"
    even_odds, factor = map(renderer.format_value, (scorecard.even_odds_points, scorecard.points_per_log_odds))
    probability = f"1 / (1 + EXP((hornbeam_points - ({even_odds})) / {factor}))"
    return {"hornbeam_summed": format_select([*passthrough_columns, total], "hornbeam_input")}, [
        "hornbeam_points",
        probability,
    ]
