"""The gamma and Tweedie losses."""

import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance
from support import make_mixed_table

import hornbeam
from hornbeam import CARTRegressor, GradientBoostingRegressor, RandomForestRegressor, TreeSumRegressor

LOSSES = {2.0: {"criterion": "gamma"}, 1.3: {"criterion": "tweedie", "tweedie_power": 1.3}}


def make_claims(power, row_count=1500):
    X, signal = make_mixed_table(0, row_count, n_classes=0)
    rng, means = np.random.default_rng(1), np.exp(signal / 3)
    amounts = 2000 * (rng.gamma(2, means / 2) if power == 2 else rng.gamma(2 * rng.poisson(means / 2), 1))
    return X, amounts, rng.uniform(0.5, 2, row_count)


@pytest.mark.parametrize("has_exposure", [False, True])
@pytest.mark.parametrize("power", LOSSES)
@pytest.mark.parametrize("learner", [CARTRegressor, TreeSumRegressor, GradientBoostingRegressor, RandomForestRegressor])
def test_deviance_equals_scikit_learn_and_totals_balance(learner, power, has_exposure):
    X, rates, weights = make_claims(power)
    y, keywords = (rates * weights, {"exposure": weights}) if has_exposure else (rates, {"sample_weight": weights})
    settings = {"n_estimators": 40} if hasattr(learner, "n_estimators") else {}
    hornbeam.save(learner(**LOSSES[power], **settings).fit(X, y, **keywords), "model.json")
    model = hornbeam.load("model.json")
    predicted, options = model.predict(X), {"sample_weight": weights, "power": power}
    deviance = hornbeam.evaluate(model, X, y, **keywords).to_dict()["deviance"]
    assert deviance == pytest.approx(mean_tweedie_deviance(rates, predicted, **options))
    assert model.score(X, y, **keywords) == pytest.approx(d2_tweedie_score(rates, predicted, **options))
    assert model.score(X, y, **keywords) > 0.03
    tolerance = 1e-9 if learner in (TreeSumRegressor, GradientBoostingRegressor) else 0.03
    assert weights @ predicted == pytest.approx(weights @ rates, rel=tolerance)


@pytest.mark.parametrize("power", LOSSES)
@pytest.mark.parametrize("learner", [CARTRegressor, TreeSumRegressor, GradientBoostingRegressor])
def test_unit_of_the_amounts_does_not_matter(learner, power):
    X, y, _ = make_claims(power, 600)
    model = learner(**LOSSES[power], **({"n_estimators": 10} if hasattr(learner, "n_estimators") else {}))
    np.testing.assert_allclose(model.fit(X, y / 2**20).predict(X) * 2**20, model.fit(X, y).predict(X), rtol=1e-6)


@pytest.mark.parametrize("power", LOSSES)
def test_one_split_of_a_sum_nearly_reaches_the_means(power):
    X, y = np.repeat([[0], [1]], 2000, axis=0), np.tile([1.0, 3.0], 2000) * np.repeat([1, 5], 2000)
    for model in (TreeSumRegressor(**LOSSES[power]), GradientBoostingRegressor(n_estimators=200, **LOSSES[power])):
        assert model.fit(X, y).predict([[0], [1]]) == pytest.approx([2, 10], rel=0.01)


def test_gamma_refuses_zeros_unless_they_have_no_weight(run):
    X, y, model = [[0], [1], [2]], [0.0, 2.0, 4.0], CARTRegressor(criterion="gamma", pruning=None)
    with pytest.raises(ValueError, match="always above 0"):
        model.fit(X, y)
    assert model.fit(X, y, [0, 1, 1]).score(X, y, [0, 1, 1]) == pytest.approx(1)
    with pytest.raises(ValueError, match="always above 0"):
        model.score(X, y)
    X, y, years = make_claims(1.3, 500)
    X.assign(years=years, cost=y).to_csv("t.csv", index=False)
    options = "--criterion", "tweedie", "--exposure", "years", "-o", "model.json"
    assert "Tweedie deviance" in run("fit", "t.csv", *options).out
    run("report", "model.json", "t.csv", "-o", "report.html")
