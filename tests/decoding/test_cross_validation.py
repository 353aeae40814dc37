import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn import metrics
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold

import mindread as mr
from mindread.decoding.confounds import Confounds
from mindread.gp.link import probabilities

pytestmark = pytest.mark.filterwarnings("error")


def cohort(m=60, d=100, effect=0.35, seed=0):
    rng = np.random.default_rng(seed)
    y = (np.arange(m) % 3 == 0).astype(int)
    confounds = pd.DataFrame({"age": rng.normal(40, 9, m), "site": np.array(list("abcd"))[np.arange(m) * 4 // m]})
    return rng.normal(size=(m, d)) + effect * y[:, None], y, confounds


@pytest.mark.parametrize("d", [5, 100])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_fold_is_the_estimator_on_features_cleaned_by_hand(d, kernel):
    X, y, confounds = cohort(d=d)
    X *= np.arange(1, d + 1)
    splitter, design = StratifiedKFold(4), Confounds.learn(confounds[["age"]]).design(confounds, 60)
    study = mr.cross_validate(
        X, y, cv=splitter, kernel=kernel, standardise=True, confounds=confounds[["age"]], recalibrate=False
    )
    for train, test in splitter.split(X, y):
        clean = (X - design @ np.linalg.lstsq(design[train], X[train])[0]) / X[train].std(0)
        expected = mr.GPClassifier(kernel).fit(clean[train], y[train]).predict_proba(clean[test])[:, 1]
        assert study.predictions.probability[test].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_regression_folds_are_the_regressor():
    X, _, _ = cohort()
    y = X[:, :30].sum(1) + 100
    study = mr.cross_validate(X, y, regression=True, cv=KFold(3))
    for train, test in KFold(3).split(X):
        expected = np.column_stack(mr.GPRegressor().fit(X[train], y[train]).predict(X[test], return_std=True))
        assert study.predictions[["predicted", "sd"]].to_numpy()[test] == pytest.approx(expected)


def test_a_test_rows_features_reach_no_other_rows_prediction():
    X, y, confounds = cohort()
    options = {"cv": StratifiedKFold(4), "standardise": True, "confounds": confounds}
    changed, (_, test) = X.copy(), next(StratifiedKFold(4).split(X, y))
    changed[test[0]] += 50
    before, after = (mr.cross_validate(x, y, **options).predictions.probability.to_numpy() for x in (X, changed))
    assert after[test[1:]] == pytest.approx(before[test[1:]], abs=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_gram_is_its_features(kernel):
    X, y, confounds = cohort()
    studies = [
        mr.cross_validate(x, y, kernel=kernel, confounds=confounds, repeats=1)
        for x in (1000 * X, mr.Gram((X + 30) @ (X + 30).T))
    ]
    assert studies[0].values == pytest.approx(studies[1].values, abs=1e-5)


def test_predictions_are_in_input_order_and_give_the_scores():
    X, y, _ = cohort()
    labels = pd.Series(np.where(y, "bipolar", "control"), index=[f"sub-{99 - i}" for i in range(60)])
    study = mr.cross_validate(X, labels, positive="Bipolar")
    table = study.predictions
    assert table.label.equals(labels)
    assert (table.predicted == "bipolar").equals(table.probability > study.threshold)
    assert study.threshold == pytest.approx(1 / 3)
    assert study.scores["sensitivity"] == metrics.recall_score(labels, table.predicted, pos_label="bipolar") > 0.7
    assert study.scores["log_loss"] == pytest.approx(metrics.log_loss(y, table.probability))
    assert (study.confusion.to_numpy() == metrics.confusion_matrix(labels, table.predicted, labels=study.classes)).all()
    assert np.trapezoid(study.roc.true_positive_rate, study.roc.false_positive_rate) == pytest.approx(
        metrics.roc_auc_score(y, table.probability)
    )
    assert np.average(study.calibration.observed, weights=study.calibration["count"]) == pytest.approx(1 / 3)
    assert all(low <= study.scores[name] <= high for name, (low, high) in study.intervals.items())
    assert study.p_values == {}


def test_results_depend_on_the_seed_and_not_on_the_cores():
    X, y, confounds = cohort()
    one, two, other = (
        mr.cross_validate(X, y, confounds=confounds, permutations=19, seed=seed, n_jobs=n_jobs)
        for seed, n_jobs in [(1, 1), (1, 2), (2, 2)]
    )
    assert one.predictions.equals(two.predictions)
    assert one.null.equals(two.null)
    assert np.array_equal(one.fits.permuted_y, two.fits.permuted_y)
    assert one.intervals == two.intervals != other.intervals
    assert one.p_values.keys() == one.scores.keys()
    assert one.p_values["auc"] == one.p_values["log_loss"] == 0.05
    assert one.null.auc.nunique() > 15


def test_a_confound_that_carries_the_label_is_removed_and_shown():
    X, y, confounds = cohort(m=90, effect=0.0)
    confounds["age"] += 25 * y
    X += confounds[["age"]].to_numpy() / 30
    study = mr.cross_validate(X, y, confounds=confounds)
    assert mr.cross_validate(X, y).scores["auc"] > 0.9
    assert study.scores["auc"] < 0.65
    assert study.comparisons.auc["confounds only"] > 0.9
    assert "age as a spline with 4 knots, site as 4 categories" in study.scheme


def test_an_unseen_site_gets_the_average_offset_and_its_own_scores():
    X, y, confounds = cohort()
    X += pd.factorize(confounds.site)[0][:, None] * 0.2
    study = mr.cross_validate(X, y, groups=confounds.site, cv="loo", confounds=confounds[["site"]], recalibrate=False)
    clean = X[15:] - pd.DataFrame(X[15:]).groupby(confounds.site[15:].to_numpy()).transform("mean").to_numpy()
    expected = mr.GPClassifier().fit(clean, y[15:]).predict_proba(X[:15] - X[15:].mean(0))[:, 1]
    assert study.predictions.probability[:15].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert study.site_scores.n_samples.to_dict() == dict.fromkeys("abcd", 15)
    assert study.site_scores.auc["a"] == pytest.approx(metrics.roc_auc_score(y[:15], expected))
    assert "had not seen" in study.scheme


def test_codes_that_look_like_numbers_are_never_silently_quantities():
    codes = np.arange(120) % 6 + 1

    def levels(name, values, **options):
        return len(Confounds.learn(pd.DataFrame({name: values}), **options).columns[0].levels)

    assert levels("SITE_ID", codes) == levels("scannerNo", codes * 1.0) == levels("x", codes, categorical="x") == 6
    assert levels("age", codes) == levels("x", codes, categorical=[]) == levels("x", codes / 7) == 0
    with pytest.warns(mr.MindreadWarning, match="taken as codes"):
        assert levels("x", codes) == 6
    with pytest.warns(mr.MindreadWarning, match="taken as a quantity"):
        assert levels("x", np.arange(120) % 30) == 0


def test_saved_confounds_code_new_rows_as_the_old():
    table = pd.DataFrame({"site": [1, 1, 1, 2], "age": [20.0, 30, 40, 50]})
    coding = Confounds.from_dict(Confounds.learn(table).to_dict())
    new = coding.design(pd.DataFrame({"age": [50, 35], "site": ["2.0", "9"]}), 2)
    assert new[0] == pytest.approx(coding.design(table, 4)[3])
    assert new[1] == pytest.approx([1, 0.75, 0.25, 0])


def test_the_evidence_favours_the_modality_with_the_signal():
    (X, y, _), rng = cohort(m=90), np.random.default_rng(1)
    study = mr.cross_validate({"grey": mr.Gram(X @ X.T), "noise": 1e4 * rng.normal(size=(90, 6))}, y)
    assert study.modality_shares["grey"] > 0.9
    assert study.comparisons.auc["noise alone"] < 0.7 < 0.9 < study.scores["auc"]
    assert study.comparisons.loc["grey alone", list(study.scores)].to_dict() == pytest.approx(
        mr.cross_validate(X, y).scores, abs=1e-6
    )


@pytest.mark.parametrize("d", [4, 100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_duals_give_the_maps_that_made_the_predictions(d, n_classes):
    X, _, confounds = cohort(d=d, effect=0.0)
    y, table = np.arange(60) % n_classes, 50 + X[:, :3] * [1, 10, 100]
    X = X + np.eye(n_classes, d)[y] * 2 + 9
    given = {"image": mr.Gram(X @ X.T) if d > 4 else X, "table": table}
    fits = mr.cross_validate(given, y, confounds=confounds, standardise=True, permutations=2, repeats=1).fits
    scales = {"image": 1.0} | fits.scales
    signal = sum(
        (x - fits.design @ fits.regressor @ x) / scales[name] ** 2 @ x.T @ fits.final.weights(name)[:, 0]
        for name, x in [("image", X), ("table", table)]
    )
    assert signal == pytest.approx(fits.final.latent[:, 0], abs=1e-6 * np.abs(signal).max())
    for output, posterior in enumerate(fits.posteriors):
        mean = posterior.cavity_mean + posterior.cavity_variance * posterior.alpha
        assert signal[:, output] + posterior.intercept == pytest.approx(mean, abs=1e-6 * np.abs(mean).max())
    assert fits.folds.alpha.shape[1] == 10
    assert (np.sort(fits.permuted_y) == np.sort([y, y])).all()
    assert (fits.permuted_y != y).mean() > 0.3
    assert np.einsum("rq,rfo->qfo", fits.design, fits.folds.alpha) == pytest.approx(0, abs=1e-9)
    assert probabilities(signal, 0 * signal, fits.calibration).shape == (60, n_classes)


def test_several_classes_have_probabilities_that_sum_to_one():
    X, _, _ = cohort(effect=0.0)
    y = np.arange(60) % 3
    table = mr.cross_validate(X + 4 * np.eye(3, 100)[y], np.array(["a", "b", "c"])[y]).predictions
    assert table.filter(like="probability_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert (table.predicted == table.label).mean() > 0.85


def test_a_rare_class_lowers_the_number_of_folds():
    X, _, _ = cohort()
    assert "Stratified 4-fold" in mr.cross_validate(X, np.arange(60) % 15 == 0).scheme


def test_rows_that_a_splitter_never_tests_have_no_prediction():
    X, y, _ = cohort()
    study = mr.cross_validate(X, y, cv=ShuffleSplit(1, test_size=25))
    assert study.predictions.probability.count() == study.predictions.predicted.count() == 25
    assert study.confusion.to_numpy().sum() == 25
    assert np.isfinite(list(study.scores.values())).all()


def test_a_time_series_gets_blocks_or_a_warning():
    X, y = lfilter([1], [1, -0.7], cohort(m=96)[0], axis=0), np.arange(96) // 6 % 2
    assert (
        "between whole blocks within each group"
        in mr.cross_validate(X, y, groups=np.arange(96) // 24, permutations=1).scheme
    )
    with pytest.warns(mr.MindreadWarning, match="give groups"):
        mr.cross_validate(X, y)


@pytest.mark.parametrize("labels", [["<b>", "a/b"], [True, False], [7, 3, 5], None])
def test_a_saved_study_comes_back_whole(tmp_path, labels):
    X, _, confounds = cohort()
    y = X[:, 0] if labels is None else np.resize(labels, 60)
    extras = {"strata": confounds.site, "confounds": confounds, "permutations": 2} if labels != [True, False] else {}
    study = mr.cross_validate(X, y, regression=labels is None, repeats=1, **extras)
    study.save(tmp_path / "study.nc")
    loaded = mr.load(tmp_path / "study.nc")
    assert (repr(loaded), loaded.p_values, loaded.intervals) == (repr(study), study.p_values, study.intervals)
    assert loaded.predictions.equals(study.predictions)
    assert loaded.site_scores is study.site_scores is None or loaded.site_scores.equals(study.site_scores)
    assert "<b><b>" not in (page := loaded._repr_html_()) and "30 <b>" not in page


X, Y, CONFOUNDS = cohort(m=24, d=3)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"y": 0 * Y}, 'Every label is "0"'),
        ({"y": np.arange(24) == 3}, '"True" has one row'),
        ({"y": X[:, 0]}, "regress"),
        ({"y": [None, *Y[1:]]}, "y is missing in row 1"),
        ({"y": Y[1:]}, "23 labels"),
        ({"y": ["89+", *Y[1:]], "regression": True}, r'"89\+" in row 1'),
        ({"positive": "patient"}, 'positive is "patient"'),
        ({"X": pd.DataFrame(X, columns=list("abc")).mask(X[4, 1] == X, np.inf)}, 'row 5, column "b"'),
        ({"X": CONFOUNDS}, "not a dense table of numbers"),
        ({"X": {}}, "no modality"),
        ({"kernel": "precomputed"}, "not square"),
        ({"cv": "kfold"}, 'cv is "kfold"'),
        ({"cv": 1}, "cv is 1"),
        ({"cv": StratifiedKFold(20)}, "cv cannot split"),
        ({"cv": "loo", "repeats": 3}, "repeats applies"),
        ({"permutations": -1}, "permutations is -1"),
        ({"groups": 0 * Y}, "one group"),
        ({"groups": Y}, "no training row"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"blocks": np.arange(24) // 2}, "more than one label"),
        ({"strata": Y, "permutations": 9}, "none can be permuted"),
        ({"confounds": CONFOUNDS[1:]}, "23 rows"),
        ({"confounds": CONFOUNDS.mask(CONFOUNDS == "b")}, '"site" is missing in row 7'),
        ({"confounds": {"age": ["89+", *range(23)]}}, r'"age" is "89\+", not a number, in row 1'),
        ({"confounds": {"name": list(map(chr, range(65, 89)))}}, "24 categories"),
        ({"confounds": np.random.default_rng(0).normal(size=(24, 22))}, "too many"),
        ({"confounds": CONFOUNDS, "categorical": ["sex"]}, 'categorical names "sex"'),
    ],
)
def test_bad_input_gets_one_line_that_names_it(given, said):
    with pytest.raises(mr.MindreadError, match=said) as caught:
        mr.cross_validate(**{"X": X, "y": Y} | given)
    assert "\n" not in str(caught.value)
