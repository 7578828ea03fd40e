"""Giving a saved or converted model its estimator."""

from os import PathLike
from typing import Any

from hornbeam.estimators.ensembles import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TreeSumClassifier,
    TreeSumRegressor,
)
from hornbeam.estimators.trees import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    CHAIDClassifier,
    CHAIDRegressor,
    ID3Classifier,
    SurvivalTree,
)
from hornbeam.learners.configuration import get_model_settings, get_settings_class, settings_to_dict
from hornbeam.model.base import BaseModel

_ESTIMATORS = (
    *(ID3Classifier, C45Classifier, CARTClassifier, CARTRegressor, TreeSumClassifier, TreeSumRegressor),
    *(RandomForestClassifier, RandomForestRegressor, GradientBoostingClassifier, GradientBoostingRegressor),
    *(CHAIDClassifier, CHAIDRegressor, SurvivalTree),
)


def build_estimator(model: BaseModel) -> Any:
    settings_type = get_settings_class(model.algorithm, model.objective.task)
    estimator: Any = next(cls for cls in _ESTIMATORS if issubclass(cls, settings_type))(
        **settings_to_dict(get_model_settings(model))
    )
    estimator.model_ = model
    return estimator


def load(path: str | PathLike[str]) -> Any:
    """Read the model file at `path`, and return the fitted estimator. Nothing in the file is executed.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, load, save
        >>> save(ID3Classifier().fit(*datasets.load_tennis()), "tennis.json")
        >>> load("tennis.json")
        ID3Classifier()
    """
    from hornbeam.model.model_file import read_model

    return build_estimator(read_model(path))
