"""The part of a model file that only an ensemble has."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from hornbeam.data.schema import Schema, Target
from hornbeam.model.ensemble import Ensemble, Forest, Member, TreeSum, build_band_column
from hornbeam.model.layout import EVERY_CHILD, SUBSET
from hornbeam.model.tree_file import TreeFields, read_array, read_tree, require, serialize_tree, to_json_list
from hornbeam.utils import limits

_MAX_SCORE = 1e250


class _MemberFields(Struct):
    tree: TreeFields
    score_index: int
    p_values: list[Any]


class _EnsembleFields(Struct):
    link: str
    base_scores: list[Any]
    members: list[_MemberFields]
    bands: TreeFields
    band_class: Literal[0, 1]


class _TreeSumFields(Struct):
    value_counts: list[tuple[int, list[Any]]]


class _ForestFields(Struct):
    shrinkage: Annotated[float, Meta(ge=0, lt=1e300)]
    out_of_bag_score: Annotated[float, Meta(gt=-1e300, le=1)] | None


def serialize_ensemble(ensemble: Ensemble) -> dict[str, Any]:
    members = [
        {"tree": serialize_tree(tree), "score_index": score_index, "p_values": to_json_list(p_values)}
        for tree, score_index, p_values in ensemble.members
    ]
    document = {
        "link": ensemble.link_name,
        "base_scores": ensemble.base_scores.tolist(),
        "members": members,
        "bands": serialize_tree(ensemble.bands),
        "band_class": ensemble.band_class,
    }
    if isinstance(ensemble, TreeSum):
        counts_by_feature = sorted(ensemble.value_counts.items())
        document["value_counts"] = [[feature, to_json_list(counts)] for feature, counts in counts_by_feature]
    if isinstance(ensemble, Forest):
        document |= {name: getattr(ensemble, name) for name in _ForestFields.__struct_fields__}
    return document


def _read_member(fields: _MemberFields, schema: Schema, target: Target, score_count: int, is_sum: bool) -> Member:
    tree = read_tree(fields.tree, schema, target, ())
    is_binary = len(tree) == 2 * len(tree.tests) + 1 == 2 * tree.n_leaves - 1 and (tree.tests["kind"] <= SUBSET).all()
    is_plain = not tree.tests["flipped"].any() and tree.nodes[0].missing_child != EVERY_CHILD
    require(is_binary and is_plain and len(tree) > is_sum, "a tree of an ensemble must have plain binary splits")
    require(0 <= fields.score_index < score_count, "`score_index` is not one of the scores")
    p_values = read_array(fields.p_values, "p_values", (len(tree) * is_sum,), 0, 1, allows_null=True)
    return Member(tree, fields.score_index, p_values)


def read_ensemble(document: Any, directions: tuple[int, ...], shared: dict[str, Any]) -> Ensemble:
    """Build the ensemble in `document`. `shared` has the fields of `BaseModel`."""
    fields, schema, target = msgspec.convert(document, _EnsembleFields), shared["schema"], shared["target"]
    is_forest, is_sum = shared["algorithm"] == "forest", shared["algorithm"] == "tree_sum"
    links = ("identity",) if is_forest else {0: ("identity", "log"), 2: ("logit",)}.get(target.n_classes, ("softmax",))
    require(fields.link in links, f"the link {fields.link!r} does not suit the target")
    require(target.n_classes != 2 or target.event is not None, "`event` is missing")
    require(fields.members or not is_forest, "a forest must have a tree")
    limits.check_count(len(fields.members), limits.MAX_ENSEMBLE_TREES, "trees")
    score_count = 1 if fields.link == "logit" else max(target.n_classes, 1)
    member_target, index_count = (target, 1) if is_forest else (Target("", "mean"), score_count)
    band_schema = Schema((build_band_column(target, fields.band_class),), named=True)
    shared = shared | {
        "members": tuple(_read_member(member, schema, member_target, index_count, is_sum) for member in fields.members),
        "base_scores": read_array(fields.base_scores, "base_scores", (score_count,), -_MAX_SCORE, _MAX_SCORE),
        "link_name": fields.link,
        "bands": read_tree(fields.bands, band_schema, target, ()),
        "band_class": fields.band_class,
        "monotonic_directions": directions,
    }
    if is_forest:
        return Forest(**shared, **msgspec.structs.asdict(msgspec.convert(document, _ForestFields)))
    if not is_sum:
        return Ensemble(**shared)
    saved_counts, value_counts = dict(msgspec.convert(document, _TreeSumFields).value_counts), dict[int, Any]()
    tree_sum = TreeSum(**shared, value_counts=value_counts)
    for _, feature in tree_sum.tables:
        shape = np.shape(tree_sum.list_table_values(feature))
        value_counts[feature] = read_array(saved_counts.get(feature), "value_counts", shape, low=0)
    return tree_sum
