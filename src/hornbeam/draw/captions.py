"""Split labels, branch labels and node colors, shared by the picture, the Graphviz export and the web page."""

from hornbeam.draw import palette
from hornbeam.model.conditions import MATH_SIGNS, ConditionParts
from hornbeam.model.layout import SEARCHED
from hornbeam.model.model import Model
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import escape_control_characters

MANUAL_SPLIT_MARK = "✎"  # marks a user-specified split


def format_branch_label(parts: ConditionParts) -> str:
    """Format `parts` as a branch label, without "or missing"."""
    operator, operand, _ = parts
    if operator == "not in":
        operand = f"{{{operand}}}"
    text = operand if operator in ("=", "in") else f"{MATH_SIGNS.get(operator, operator)} {operand}"
    return escape_control_characters(text)


def format_split_label(model: Model, node: int) -> str:
    test = model.tree.tests[model.tree.nodes[node].first_test]
    mark = "" if test.origin == SEARCHED else f" {MANUAL_SPLIT_MARK}"
    return f"{escape_control_characters(model.schema.columns[test.feature].name)}?{mark}"


class NodeColors:
    """The colors of the nodes in `summary`: by class, or on a scale that may be reversed."""

    def __init__(self, summary: NodeSummary, is_reversed: bool = False) -> None:
        if is_reversed and not summary.has_color_scale:
            raise ParameterError(
                t"`reverse_colors` needs a scale of rates or numbers, but this tree is colored by class"
            )
        self.summary, self.is_reversed = summary, is_reversed

    def get_scale_color(self, fraction: float) -> str:
        return palette.get_gradient_colour(
            1 - fraction if self.is_reversed else fraction, self.summary.uses_risk_colors
        )

    def get_node_color(self, node: int) -> str:
        if not self.summary.has_color_scale:
            return palette.get_class_colour(int(self.summary.color_values[node]))
        low, high = self.summary.color_value_range
        return self.get_scale_color((self.summary.color_values[node] - low) / (high - low or 1))

    def describe_scale(self) -> str:
        """Return a key for a view that has no legend."""
        if self.summary.event_name is None:
            return ""
        low, high = ("red", "blue") if self.is_reversed else ("blue", "red")
        return f"Rates of {self.summary.event_name}, from {low} for the lowest to {high} for the highest."
