import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mindread as mr

NOT_KERNELS = {
    "check_decision_proba_consistency": "it passes features where a kernel belongs",
    "check_estimators_dtypes": "it truncates the kernel to integers, which leaves it indefinite",
}


def data(m=60, d=8, seed=0):
    rng = np.random.default_rng(seed)
    X = 5 + rng.normal(size=(m + 25, d)) * np.arange(1, d + 1) ** -0.5
    latent = 2 * (X[:, 0] - 5) - 0.6 + rng.normal(size=m + 25)
    return X[:m], latent[:m], X[m:]


@parametrize_with_checks(
    [kind(kernel) for kind in (mr.GPClassifier, mr.GPRegressor) for kernel in ("linear", "rbf", "precomputed")],
    expected_failed_checks=lambda model: NOT_KERNELS if model.kernel == "precomputed" else {},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("d", [8, 400])
def test_the_map_and_intercept_give_the_latent_mean(d):
    X, latent, new = data(d=d)
    model = mr.GPClassifier().fit(X, latent > 0)
    mean, variance = model.predict_latent(new)
    assert new @ model.coef_[0] + model.intercept_[0] == pytest.approx(mean, abs=1e-8 * np.abs(mean).max())
    assert model.decision_function(new) == pytest.approx(mean / np.sqrt(1 + variance))
    assert model.predict_proba(new)[:, 1] == pytest.approx(ndtr(model.decision_function(new)))
    regression = mr.GPRegressor().fit(X, latent)
    assert new @ regression.coef_ + regression.intercept_ == pytest.approx(regression.predict(new))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("d", [8, 400])
def test_units_origin_row_order_and_class_names_change_nothing(kernel, d):
    X, latent, new = data(d=d)
    expected = mr.GPClassifier(kernel).fit(X, latent > 0).predict_proba(new)
    for scale in (1000, 1e-9):
        found = mr.GPClassifier(kernel).fit(scale * (X + 1000), latent > 0).predict_proba(scale * (new + 1000))
        assert found == pytest.approx(expected, abs=1e-6)
    assert mr.GPClassifier(kernel).fit(X, latent <= 0).predict_proba(new)[:, ::-1] == pytest.approx(expected, abs=1e-6)
    assert mr.GPClassifier(kernel).fit(X[::-1], latent[::-1] > 0).predict_proba(new) == pytest.approx(
        expected, abs=5e-3
    )


def test_regression_is_in_the_units_of_y():
    X, y, new = data(d=100)
    mean, sd = mr.GPRegressor().fit(X, y).predict(new, return_std=True)
    scaled = mr.GPRegressor().fit(X, 1e6 * y + 3e9).predict(new, return_std=True)
    assert np.array(scaled) == pytest.approx(np.array([1e6 * mean + 3e9, 1e6 * sd]), rel=1e-7)


def test_regression_matches_scikit_learn():
    X, y, new = data()
    ours = mr.GPRegressor("rbf").fit(X, y)
    kernel = ours.signal_variance_ * RBF(ours.length_scale_) + y.var() + WhiteKernel(ours.noise_variance_)
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y - y.mean())
    mean, sd = theirs.predict(new, return_std=True)
    assert np.array(ours.predict(new, return_std=True)) == pytest.approx(np.array([mean + y.mean(), sd]))
    assert ours.log_evidence_ == pytest.approx(theirs.log_marginal_likelihood_value_)


@pytest.mark.parametrize(("d", "error"), [(8, 1e-4), (50, 1e-4), (400, 0.01)])
def test_precomputed_inner_products_are_the_linear_kernel(d, error):
    X, latent, new = data(d=d)
    expected = mr.GPClassifier().fit(X, latent > 0).predict_proba(new)
    model = mr.GPClassifier("precomputed").fit(X @ X.T, latent > 0)
    assert model.predict_proba(new @ X.T, diagonal=np.square(new).sum(1)) == pytest.approx(expected, abs=5e-3)
    exact = model.predict_proba(new @ X.T, diagonal=np.square(new).sum(1))
    assert np.abs(model.predict_proba(new @ X.T) - exact).mean() < error


def test_a_precomputed_stationary_kernel_is_taken_as_it_is():
    X, latent, new = data()
    expected = mr.GPClassifier("rbf", 3.0, 0.5, 2.0).fit(X, latent > 0).predict_proba(new)
    model = mr.GPClassifier("precomputed", 3.0, 0.5).fit(rbf_kernel(X, gamma=1 / 8), latent > 0)
    assert model.predict_proba(rbf_kernel(new, X, gamma=1 / 8)) == pytest.approx(expected)


def test_several_classes_each_get_a_map():
    rng, y = np.random.default_rng(0), np.array(["cat", "face", "shoe"]).repeat(40)
    X = rng.normal(size=(120, 100)) + 4 * np.eye(3, 100).repeat(40, axis=0)
    model = mr.GPClassifier().fit(X[::2], y[::2])
    assert model.predict_proba(X[1::2]).sum(1) == pytest.approx(1)
    assert model.score(X[1::2], y[1::2]) > 0.9
    assert model.coef_.argmax(1).tolist() == [0, 1, 2]


def test_left_out_probabilities_are_near_those_of_refits():
    X, latent, _ = data(d=2)
    y, fixed = latent > 0, ("rbf", 4.0, 1.0, 1.5)
    model = mr.GPClassifier(*fixed).fit(X, y)
    refits = [
        mr.GPClassifier(*fixed).fit(np.delete(X, i, 0), np.delete(y, i)).predict_proba(X[[i]])[0] for i in range(60)
    ]
    assert model.predict_proba_left_out() == pytest.approx(np.array(refits), abs=0.01)
    assert np.abs(model.predict_proba(X) - refits).max() > 0.1


def test_left_out_probabilities_do_not_beat_the_truth_on_noise():
    rng, losses = np.random.default_rng(0), []
    for _ in range(150):
        X, y = rng.uniform(size=(40, 1)), rng.integers(2, size=40)
        losses.append(-np.log(mr.GPClassifier("rbf").fit(X, y).predict_proba_left_out()[np.arange(40), y]).mean())
    assert np.log(2) < np.mean(losses) < np.log(2) + 0.05


def test_a_short_length_scale_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(400, 1))
    model = mr.GPClassifier("rbf").fit(x, 1.5 * np.sin(30 * x[:, 0]) + rng.normal(size=400) > 0)
    assert np.abs(model.predict_proba(x)[:, 1] - ndtr(1.5 * np.sin(30 * x[:, 0]))).mean() < 0.08


def test_many_rows_of_few_features_need_no_kernel():
    rng, weights = np.random.default_rng(0), np.array([1.0, -0.5, 0.0])
    X = rng.normal(size=(30_000, 3))
    y = X @ weights + 0.4 + rng.normal(size=30_000) > 0
    model = mr.GPClassifier().fit(X, y)
    assert [*model.coef_[0], *model.intercept_] == pytest.approx([*weights, 0.4], abs=0.04)
    assert len(pickle.dumps(model)) < 5e6
    with pytest.raises(mr.MindreadError, match="past the limit of 20,000"):
        mr.GPClassifier("rbf").fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_constant_features_give_the_base_rate(kernel):
    model = mr.GPClassifier(kernel).fit(np.full((80, 60), 0.1), np.arange(80) < 20)
    assert model.predict_proba(np.full((1, 60), 0.1))[0, 1] == pytest.approx(0.25, abs=0.02)


def test_estimators_work_in_pipelines_and_searches():
    X, latent, _ = data()
    frame, y = pd.DataFrame(X).add_prefix("region"), np.where(latent > 0, "patient", "control")
    search = GridSearchCV(
        make_pipeline(StandardScaler(), mr.GPClassifier()), {"gpclassifier__kernel": ["linear", "rbf"]}
    )
    assert search.fit(frame, y).best_score_ > 0.7
    assert cross_val_score(mr.GPRegressor("precomputed"), X @ X.T, latent).mean() > 0.5


def test_a_refit_on_arrays_forgets_the_names_of_columns():
    X, latent, _ = data()
    model = mr.GPClassifier().fit(pd.DataFrame(X).add_prefix("region"), latent > 0)
    assert not hasattr(model.fit(X, latent > 0), "feature_names_in_")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"kernel": "poly"}, "kernel is 'poly'"),
        ({"signal_variance": -1}, "signal_variance is -1"),
        ({"length_scale": "2"}, "length_scale is '2'"),
        ({"kernel": "precomputed"}, "not square"),
    ],
)
def test_bad_options_are_named(options, said):
    X, latent, _ = data()
    with pytest.raises(mr.MindreadError, match=said):
        mr.GPClassifier(**options).fit(X, latent > 0)
