"""What a query returns for each kind of model, and how the library computes the same."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hornbeam.data.schema import Array
from hornbeam.data.units import Percentages
from hornbeam.export.sql.reasons import build_reason_stages, format_reason_text
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.sql.scoring import Routing, Stage, build_tree_routing
from hornbeam.export.sql.sums import build_scorecard_routing, build_sum_routing
from hornbeam.export.units import convert_percentages
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.ensemble import Ensemble, get_readable_model
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.presentation.reason_plan import ReasonCodes, copy_texts, plan_reasons
from hornbeam.presentation.reasons import apply_plan, list_reason_names
from hornbeam.presentation.scorecard import Scorecard


class QueryOutputs(NamedTuple):
    model: BaseModel
    tree_models: list[Model]
    names: list[str]
    build_routing: Callable[[SqlRenderer, list[str]], Routing]
    compute_expected: Callable[[Array], list[Array]]  # from encoded rows
    build_stages: Callable[[SqlRenderer], list[Stage]] = lambda _: []


def _plan_scorecard(scorecard: Scorecard) -> QueryOutputs:
    def compute_expected(cells: Array) -> list[Array]:
        return [points := scorecard.sum_points(cells), scorecard.compute_probability(points)]

    routing = partial(build_scorecard_routing, scorecard)
    return QueryOutputs(
        scorecard.model, scorecard.model.member_models, ["points", "probability"], routing, compute_expected
    )


def plan_outputs(exported: Any, percentages: Percentages) -> QueryOutputs:
    """Return the outputs for `exported`, which is a fitted estimator or a scorecard."""
    if isinstance(exported, Scorecard):
        return _plan_scorecard(exported.with_model(convert_percentages(exported.model, percentages)))
    model = convert_percentages(get_any_model(exported), percentages)
    names = ["prediction", *(f"proba_{name}" for name in model.target.class_names)]

    def compute_expected(cells: Array) -> list[Array]:
        leaves = [model.apply(cells)] * isinstance(model, Model)
        return [model.predict(cells), *model.predict_values(cells).T[: model.target.n_classes], *leaves]

    if isinstance(model, Ensemble):
        return QueryOutputs(model, model.member_models, names, partial(build_sum_routing, model), compute_expected)
    tree_model = get_fitted_model(model)
    return QueryOutputs(
        model, [tree_model], [*names, "leaf"], partial(build_tree_routing, tree_model), compute_expected
    )


def add_reasons(outputs: QueryOutputs, exported: Any, count: int, codes: ReasonCodes | None) -> QueryOutputs:
    """Return `outputs` with `count` reasons. They keep the wording of `exported`, whatever unit the query takes."""
    names, is_scorecard = list_reason_names(count), isinstance(exported, Scorecard)
    original = exported if is_scorecard else get_readable_model(exported, "a query with reasons")
    converted: Any = exported.with_model(outputs.model) if is_scorecard else outputs.model
    worded = plan_reasons(original, codes)
    plan = (
        worded
        if outputs.model is getattr(original, "model", original)
        else copy_texts(plan_reasons(converted, None), worded)
    )

    def build_routing(renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
        ctes, expressions = outputs.build_routing(renderer, passthrough_columns)
        return ctes, [
            *expressions,
            *(format_reason_text(name, plan, renderer) for name in passthrough_columns[-count:]),
        ]

    return outputs._replace(
        names=[*outputs.names, *names],
        build_routing=build_routing,
        compute_expected=lambda cells: [*outputs.compute_expected(cells), *apply_plan(plan, cells, count).T],
        build_stages=partial(build_reason_stages, plan, count),
    )
