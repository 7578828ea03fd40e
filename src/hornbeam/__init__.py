"""Small, accurate decision trees from a table as it is: CART, CHAID, C4.5, ID3 and their ensembles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam import datasets
    from hornbeam.data.data_warnings import DataWarning
    from hornbeam.draw.charts import plot_comparison, plot_importances, plot_pruning
    from hornbeam.draw.dot import export_graphviz
    from hornbeam.draw.page import export_html
    from hornbeam.draw.picture import plot_tree
    from hornbeam.editing.refit import refit
    from hornbeam.estimators.conversion import from_sklearn
    from hornbeam.estimators.ensembles import (
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
        TreeSumClassifier,
        TreeSumRegressor,
    )
    from hornbeam.estimators.loading import load
    from hornbeam.estimators.trees import (
        C45Classifier,
        CARTClassifier,
        CARTRegressor,
        CHAIDClassifier,
        CHAIDRegressor,
        ID3Classifier,
        SurvivalTree,
    )
    from hornbeam.evaluation.comparison import compare
    from hornbeam.evaluation.cutoffs import tabulate_cutoffs
    from hornbeam.evaluation.drift import drift
    from hornbeam.evaluation.estimate import estimate
    from hornbeam.evaluation.evaluate import evaluate
    from hornbeam.explanation.paths import explain
    from hornbeam.explanation.pruning_trace import trace_pruning
    from hornbeam.explanation.rules import rules
    from hornbeam.explanation.steps import split_table
    from hornbeam.explanation.text import export_dict, export_text
    from hornbeam.export.onnx import export_onnx
    from hornbeam.export.pmml import export_pmml
    from hornbeam.export.python import export_python
    from hornbeam.export.sql.query import export_sql
    from hornbeam.io.tables import read_metadata, read_table
    from hornbeam.learners.resize import prune
    from hornbeam.model.model_file import save
    from hornbeam.presentation.reasons import compute_reason_codes
    from hornbeam.presentation.scorecard import build_scorecard
    from hornbeam.presentation.shap_values import compute_shap_values
    from hornbeam.reporting.validation import report
    from hornbeam.utils.errors import ParameterError
    from hornbeam.workbench.notebook import edit

__version__ = "0.1.0"

# Importing scikit-learn takes a second, so each name's module is loaded on first use.
_MODULE_BY_NAME = {
    "C45Classifier": "estimators.trees",
    "CARTClassifier": "estimators.trees",
    "CARTRegressor": "estimators.trees",
    "CHAIDClassifier": "estimators.trees",
    "CHAIDRegressor": "estimators.trees",
    "SurvivalTree": "estimators.trees",
    "read_metadata": "io.tables",
    "DataWarning": "data.data_warnings",
    "ID3Classifier": "estimators.trees",
    "ParameterError": "utils.errors",
    "GradientBoostingClassifier": "estimators.ensembles",
    "GradientBoostingRegressor": "estimators.ensembles",
    "RandomForestClassifier": "estimators.ensembles",
    "RandomForestRegressor": "estimators.ensembles",
    "TreeSumClassifier": "estimators.ensembles",
    "TreeSumRegressor": "estimators.ensembles",
    "build_scorecard": "presentation.scorecard",
    "compare": "evaluation.comparison",
    "drift": "evaluation.drift",
    "edit": "workbench.notebook",
    "estimate": "evaluation.estimate",
    "evaluate": "evaluation.evaluate",
    "explain": "explanation.paths",
    "export_dict": "explanation.text",
    "export_graphviz": "draw.dot",
    "export_html": "draw.page",
    "export_onnx": "export.onnx",
    "export_pmml": "export.pmml",
    "export_python": "export.python",
    "export_sql": "export.sql.query",
    "export_text": "explanation.text",
    "from_sklearn": "estimators.conversion",
    "load": "estimators.loading",
    "plot_comparison": "draw.charts",
    "plot_importances": "draw.charts",
    "plot_pruning": "draw.charts",
    "plot_tree": "draw.picture",
    "prune": "learners.resize",
    "compute_shap_values": "presentation.shap_values",
    "compute_reason_codes": "presentation.reasons",
    "tabulate_cutoffs": "evaluation.cutoffs",
    "read_table": "io.tables",
    "refit": "editing.refit",
    "report": "reporting.validation",
    "rules": "explanation.rules",
    "save": "model.model_file",
    "split_table": "explanation.steps",
    "trace_pruning": "explanation.pruning_trace",
}

__all__ = [
    "C45Classifier",
    "CARTClassifier",
    "CARTRegressor",
    "CHAIDClassifier",
    "CHAIDRegressor",
    "DataWarning",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "ParameterError",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "SurvivalTree",
    "TreeSumClassifier",
    "TreeSumRegressor",
    "build_scorecard",
    "compare",
    "compute_reason_codes",
    "compute_shap_values",
    "datasets",
    "drift",
    "edit",
    "estimate",
    "evaluate",
    "explain",
    "export_dict",
    "export_graphviz",
    "export_html",
    "export_onnx",
    "export_pmml",
    "export_python",
    "export_sql",
    "export_text",
    "from_sklearn",
    "load",
    "plot_comparison",
    "plot_importances",
    "plot_pruning",
    "plot_tree",
    "prune",
    "read_metadata",
    "read_table",
    "refit",
    "report",
    "rules",
    "save",
    "split_table",
    "tabulate_cutoffs",
    "trace_pruning",
]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("hornbeam.datasets")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    return getattr(import_module(f"hornbeam.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
