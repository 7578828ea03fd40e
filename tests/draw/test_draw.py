import itertools
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from support import (
    SPECIAL_STRINGS,
    load_penguins,
    make_mixed_table,
    make_special_character_table,
    require,
    require_program,
)

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    ID3Classifier,
    export_graphviz,
    plot_importances,
    plot_pruning,
    plot_tree,
)
from hornbeam.datasets import load_watermelon
from hornbeam.draw.palette import get_class_colour
from hornbeam.draw.tree_layout import compute_tidy_layout
from hornbeam.draw.view import build_cards


def extract_svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(10, 200)), max_size=60))
def test_layout_separates_nodes_and_centers_parents(nodes):
    children, depths, widths = [[]], [0], [50, *(width for _, width in nodes)]
    for node, (parent, _) in enumerate(nodes, 1):
        children[parent % node].append(node)
        children.append([])
        depths.append(depths[parent % node] + 1)
    centers = compute_tidy_layout(children, widths, gap=5)
    for a, b in itertools.combinations(range(len(widths)), 2):
        assert depths[a] != depths[b] or abs(centers[a] - centers[b]) >= (widths[a] + widths[b]) / 2 + 5 - 1e-9
    assert all(
        centers[node] == pytest.approx((centers[child_indices[0]] + centers[child_indices[-1]]) / 2)
        for node, child_indices in enumerate(children)
        if child_indices
    )


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (CARTClassifier(), load_penguins()),
        (CARTRegressor(), load_penguins("body_mass_g")),
        (C45Classifier(), make_special_character_table()),
        (ID3Classifier(), make_mixed_table(0, 3000, n_classes=40, n_levels=60)),
        (CARTClassifier(), ([[0]], ["only"])),
    ],
)
def test_rendered_labels_do_not_overlap(model, table):
    picture = plot_tree(model.fit(*table))
    figure = Figure((picture.width / 48, picture.height / 48), dpi=96)
    ax = plot_tree(model, figure.add_axes((0, 0, 1, 1)))
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer).padded(-3) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_special_characters_in_names_are_rendered_verbatim():
    model = ID3Classifier().fit(*make_special_character_table())
    assert set(SPECIAL_STRINGS) - {"two\nlines"} <= {*extract_svg_texts(plot_tree(model, max_leaves=None).svg())}
    plot_importances(model, "chart.svg")
    assert "$x$ <b> 纹理" in extract_svg_texts(Path("chart.svg").read_text("utf-8"))
    graphviz_svg = subprocess.run(
        [require_program("dot"), "-Tsvg"], input=export_graphviz(model).encode(), capture_output=True, check=True
    ).stdout
    assert set(SPECIAL_STRINGS) - {"two\nlines"} <= {text.strip() for text in extract_svg_texts(graphviz_svg)}


@pytest.mark.parametrize("limits", [{}, {"max_depth": 1}, {"max_leaves": 5}])
def test_truncated_plot_is_labeled_and_counts_every_leaf(limits):
    model = ID3Classifier(max_depth=2).fit(*make_mixed_table(0, 3000, n_levels=60))
    texts = extract_svg_texts(plot_tree(model, **limits).svg())
    hidden_leaf_counts = [int(text.split()[1]) for text in texts if text.startswith("+ ")]
    cards = build_cards(
        model.model_, limits.get("max_leaves", "auto"), limits.get("max_depth"), model.tree_.nodes["weight"]
    )
    n_drawn = sum(card.node is not None and model.tree_.is_leaf[card.node] for card in cards)
    assert any(text.startswith("Abridged") for text in texts)
    assert hidden_leaf_counts
    assert sum(hidden_leaf_counts) + n_drawn == model.get_n_leaves()


@pytest.mark.parametrize("plot", [plot_tree, plot_pruning, plot_importances])
@pytest.mark.parametrize(("suffix", "signature"), [("svg", b"<text"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF")])
def test_plot_writes_format_given_by_suffix(plot, suffix, signature):
    plot(CARTClassifier().fit(*load_penguins()), f"picture.{suffix}")
    assert signature in Path(f"picture.{suffix}").read_bytes()


def test_chinese_text_has_no_missing_glyphs(recwarn):
    from hornbeam.draw.canvas import get_text_properties

    require(len(get_text_properties(["纹理"])["fontfamily"]) > 1, "a Chinese font")
    plot_tree(ID3Classifier().fit(*load_watermelon("chinese")), "tree.png")
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_only_fitted_model_has_svg_in_mime_bundle():
    assert "image/svg+xml" not in CARTClassifier()._repr_mimebundle_()
    assert "Gentoo" in extract_svg_texts(CARTClassifier().fit(*load_penguins())._repr_mimebundle_()["image/svg+xml"])


def test_multiclass_picture_uses_class_colours():
    model = CARTClassifier(max_leaf_nodes=3).fit(*load_penguins())
    plot_tree(model, "tree.svg")
    svg = Path("tree.svg").read_text("utf-8")
    assert all(get_class_colour(label) in svg for label in range(3))
    texts = extract_svg_texts(svg)
    assert set(model.classes_) <= set(texts)
    assert "200.0%" not in texts  # the last class index, formatted as the end of a color scale
