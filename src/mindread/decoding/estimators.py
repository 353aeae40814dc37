"""Gaussian-process classification and regression as scikit-learn estimators."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mindread.decoding.arguments import Matrix, Vector
from mindread.decoding.inputs import MAX_CLASSES, read_kernel
from mindread.decoding.training_rows import Features, Precomputed
from mindread.gp.kernels import Rbf
from mindread.gp.link import class_signs, probabilities, probit_scores
from mindread.gp.posterior import Hyperparameters, fit
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError
from mindread.runtime.threads import one_blas_thread

_THREADED_FROM = 600  # rows, below which BLAS's threads cost more than they save
_TUNING_PARTS = 4
_BATCH = 4_000_000  # entries of the kernel between new and training rows that are held at once


def _is_clean(X: Any, y: Any) -> bool:
    """Whether scikit-learn's checks would pass these unchanged.

    They take longer than an EP fit of 80 people, and it has no setting that skips their search of the types.
    """
    arrays = type(X) is type(y) is np.ndarray and X.dtype == np.float64 and y.dtype.kind in "biuU"
    return arrays and X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1] and bool(np.isfinite(X).all())


def _unmasked(values: Any) -> Any:
    """scikit-learn would read what lies under a mask as data."""
    if np.ma.is_masked(values):
        raise MindreadError("Some values are masked, so they are missing. Fill them in, or drop their rows.")
    return values


def _blas_threads(n_rows: int) -> AbstractContextManager:
    return one_blas_thread() if n_rows < _THREADED_FROM else nullcontext()


class _GaussianProcess(BaseEstimator):
    kernel: str
    _rows: Features | Precomputed

    def _fixed(self) -> Hyperparameters:
        fixed = {field.name: getattr(self, field.name, None) for field in fields(Hyperparameters)}
        for name, value in fixed.items():
            allowed = isinstance(value, Real) and (
                0 < float(value) < np.inf or (value == 0 and name == "bias_variance")
            )
            if value is not None and not allowed:
                raise MindreadError(f"{name} is {value!r}. Give a positive number, or None to have it tuned.")
        return Hyperparameters(**fixed)

    def _fit(self, X: np.ndarray, targets: list[np.ndarray], probit: bool) -> None:
        kernel = read_kernel(self.kernel)
        fixed = self._fixed()
        self._rows, stack = Precomputed.learn(X) if self.kernel == "precomputed" else Features.learn(X, kernel)
        with _blas_threads(len(X)):
            self._posteriors = [fit(stack, target, probit, fixed) for target in targets]
        self.log_evidence_ = float(sum(posterior.log_evidence for posterior in self._posteriors))

    def _each(self, values: list[Any]) -> float | np.ndarray:
        return float(values[0]) if len(values) == 1 else np.array(values)

    @property
    def signal_variance_(self) -> float | np.ndarray:
        """The `signal_variance` that was used. With more than two classes, there is one for each."""
        return self._each([posterior.signal_variances[0] for posterior in self._posteriors])

    @property
    def length_scale_(self) -> float | np.ndarray:
        """The `length_scale` that an "rbf" kernel used. With more than two classes, there is one for each."""
        if self.kernel != "rbf":
            raise AttributeError("Only the rbf kernel has a length_scale_.")
        return self._each([posterior.length_scales[0] for posterior in self._posteriors])

    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights (output, feature) and intercepts (output,) such that x·weights + intercept is the latent mean."""
        if self.kernel != "linear" or not isinstance(self._rows, Features):
            raise AttributeError("Only the linear kernel has coef_ and intercept_.")
        weights = np.array([p.signal_variances[0] * p.alpha for p in self._posteriors]) @ self._rows.centred
        return weights, np.array([p.intercept for p in self._posteriors]) - weights @ self._rows.mean

    def _latent(self, X: Any, diagonal: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        X = validate_data(self, _unmasked(X), dtype=np.float64, reset=False)
        if diagonal is not None and (self.kernel != "precomputed" or np.shape(diagonal) != (len(X),)):
            raise MindreadError("diagonal is for a precomputed kernel: each new row's kernel with itself, one a row.")
        parts, size = [], max(_BATCH // len(self._posteriors[0].inverse), 1)
        for start in range(0, len(X), size):
            rows = slice(start, start + size)
            stack = self._rows.stack(X[rows], None if diagonal is None else np.asarray(diagonal, float)[rows])
            parts.append(np.array([posterior.predict(stack) for posterior in self._posteriors]))
        mean, variance = np.concatenate(parts, axis=2).transpose(1, 2, 0)
        return mean, variance

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@explained
class GPClassifier(ClassifierMixin, _GaussianProcess):
    """A Gaussian-process classifier for scikit-learn, which gives probabilities and tunes itself.

    The model gives each row a number, its latent value, and the normal distribution function turns that into a
    probability. It is fitted by expectation propagation. More than two classes are each set against the rest.

    A parameter that you leave at None is tuned to make the training data most probable, so no grid search is needed.
    The value that was used is kept under the same name with a final underscore.

    Parameters
    ----------
    kernel : {"linear", "rbf", "precomputed"}, default "linear"
        The kind of model. "linear" gives each feature a weight, and "rbf" can follow a curved relation. With
        "precomputed", `X` holds your own kernel between its rows and the training rows.
    signal_variance : float, optional
        How strongly the features may act. A smaller value draws the predictions towards the average.
    bias_variance : float, optional
        How far the intercept may lie from 0, as a variance. The intercept allows for classes of unequal size.
    length_scale : float, optional
        For "rbf": how far apart two rows can be and still have like predictions, in the units of `X`.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The classes, in sorted order.
    log_evidence_ : float
        The log probability of the training labels under the model, which tuning makes as high as it can.

    Notes
    -----
    With x̄ as the training mean, the kernels are::

        linear: k = signal_variance · (x−x̄)·(x′−x̄) + bias_variance
        rbf:    k = signal_variance · exp(−|x−x′|² / (2·length_scale²)) + bias_variance

    Examples
    --------
    >>> import mindread as mr
    >>> model = mr.GPClassifier().fit([[1.0], [2.0], [3.0], [6.0], [7.0], [8.0]], ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[0.0], [9.0]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[4.5]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    def __init__(
        self,
        kernel: str = "linear",
        signal_variance: float | None = None,
        bias_variance: float | None = None,
        length_scale: float | None = None,
    ) -> None:
        self.kernel = kernel
        self.signal_variance = signal_variance
        self.bias_variance = bias_variance
        self.length_scale = length_scale

    def fit(self, X: Matrix, y: Vector) -> Self:
        """Learn from rows whose classes are known.

        Parameters
        ----------
        X : array of shape (row, feature)
            The training rows, with no missing values. With a "precomputed" kernel its shape is (row, row).
        y : array of shape (row,)
            Each row's class.

        Returns
        -------
        GPClassifier
            This model, fitted.
        """
        X, y = _unmasked(X), _unmasked(y)
        if _is_clean(X, y):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) > MAX_CLASSES:
            raise MindreadError(f"y has {len(classes):,} classes, past the limit of {MAX_CLASSES}. Try GPRegressor.")
        if len(classes) < 2:
            raise MindreadError(f'y has one class, "{classes[0]}". Give rows of at least two.')
        self._fit(X, class_signs(indices, len(classes)), probit=True)
        self.classes_, self._indices = classes, indices
        return self

    @property
    def bias_variance_(self) -> float | np.ndarray:
        """The `bias_variance` that was used. With more than two classes, there is one for each."""
        return self._each([posterior.bias_variance for posterior in self._posteriors])

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's weights, of shape (1, feature), or (class, feature) for more than two classes."""
        return self._line()[0]

    @property
    def intercept_(self) -> np.ndarray:
        """A linear model's intercept. The latent mean is `X @ coef_.T + intercept_`."""
        return self._line()[1]

    def predict_latent(self, X: Matrix, diagonal: Vector | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's latent value, which is the model's output before it becomes a probability.

        Parameters
        ----------
        X, diagonal
            As in `GPClassifier.predict`.

        Returns
        -------
        mean, variance : ndarray of shape (row,), or (row, class) for more than two classes
            The estimate of the latent value, and its uncertainty.
        """
        mean, variance = self._latent(X, diagonal)
        return (mean[:, 0], variance[:, 0]) if len(self.classes_) == 2 else (mean, variance)

    def decision_function(self, X: Matrix, diagonal: Vector | None = None) -> np.ndarray:
        """Give each row a number by which to rank it. Of two classes, a positive number favours the second.

        Parameters
        ----------
        X, diagonal
            As in `GPClassifier.predict`.

        Returns
        -------
        ndarray of shape (row,), or (row, class) for more than two classes
            The latent mean divided by √(1 + latent variance).
        """
        return probit_scores(*self.predict_latent(X, diagonal))

    def predict_proba(self, X: Matrix, diagonal: Vector | None = None) -> np.ndarray:
        """Give each row's probability of each class.

        Parameters
        ----------
        X, diagonal
            As in `GPClassifier.predict`.

        Returns
        -------
        ndarray of shape (row, class)
            The probabilities, in the order of `classes_`.
        """
        return probabilities(*self._latent(X, diagonal))

    def predict_proba_left_out(self) -> np.ndarray:
        """Predict each training row as if it had been left out, without a fit for each.

        Whatever is tuned is tuned again without each quarter of the rows, or it would flatter those that it had seen.
        This is for the "rbf" kernel only. The linear one is centred, which would give away the label that is left out.

        Returns
        -------
        ndarray of shape (row, class)
            The probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        if self.kernel != "rbf" or not isinstance(self._rows, Features):
            raise MindreadError("Left-out probabilities are for the rbf kernel. Use cross_validate for another.")
        rows, fixed, targets = self._rows.centred, self._fixed(), class_signs(self._indices, len(self.classes_))
        stack, part = Features.learn(rows, Rbf)[1], np.random.default_rng(0).permutation(len(rows)) % _TUNING_PARTS
        latent = np.empty((2, len(rows), len(targets)))
        with _blas_threads(len(rows)):
            for left_out in (part == number for number in np.unique(part)):
                others = Features.learn(rows[~left_out], Rbf)[1]
                for output, signs in enumerate(targets):
                    tuned = fit(others, signs[~left_out], True, fixed)
                    values = tuned.signal_variances[0], tuned.bias_variance, None, tuned.length_scales[0]
                    whole = fit(stack, signs, True, Hyperparameters(*values))
                    latent[:, left_out, output] = whole.cavity_mean[left_out], whole.cavity_variance[left_out]
        return probabilities(*latent)

    def predict(self, X: Matrix, diagonal: Vector | None = None) -> np.ndarray:
        """Give each row's most probable class.

        Parameters
        ----------
        X : array of shape (row, feature)
            The rows to predict. With a "precomputed" kernel its shape is (row, training row).
        diagonal : array of shape (row,), optional
            With a "precomputed" kernel: each new row's kernel with itself, which its uncertainty depends on. By default
            it is estimated from the training rows.

        Returns
        -------
        ndarray of shape (row,)
            The classes.
        """
        z = self.decision_function(X, diagonal)
        return self.classes_[(z > 0).astype(int) if z.ndim == 1 else z.argmax(1)]


@explained
class GPRegressor(RegressorMixin, _GaussianProcess):
    """Gaussian-process regression for scikit-learn, which gives error bars and tunes itself.

    It has the kernels of `GPClassifier`, and tunes whatever is None in the same way. Variances are in the units of the
    score, squared. The prior on the intercept has the mean and variance of the training scores.

    Parameters
    ----------
    kernel, signal_variance
        As in `GPClassifier`.
    noise_variance : float, optional
        The variance of the part of the score that the features cannot predict.
    length_scale
        As in `GPClassifier`.

    Attributes
    ----------
    log_evidence_ : float
        The log density of the training scores under the model, which tuning makes as high as it can.

    Examples
    --------
    >>> import mindread as mr
    >>> model = mr.GPRegressor().fit([[1.0], [2.0], [3.0], [4.0], [5.0]], [2.1, 3.9, 6.0, 8.1, 9.9])
    >>> mean, sd = model.predict([[6.0]], return_std=True)
    >>> mean.round().tolist()
    [12.0]
    """

    def __init__(
        self,
        kernel: str = "linear",
        signal_variance: float | None = None,
        noise_variance: float | None = None,
        length_scale: float | None = None,
    ) -> None:
        self.kernel = kernel
        self.signal_variance = signal_variance
        self.noise_variance = noise_variance
        self.length_scale = length_scale

    def fit(self, X: Matrix, y: Vector) -> Self:
        """Learn from rows whose scores are known.

        Parameters
        ----------
        X
            As in `GPClassifier.fit`.
        y : array of shape (row,)
            Each row's score.

        Returns
        -------
        GPRegressor
            This model, fitted.
        """
        X, y = validate_data(self, _unmasked(X), _unmasked(y), dtype=np.float64, y_numeric=True)
        self._fit(X, [y.astype(float)], probit=False)
        return self

    @property
    def noise_variance_(self) -> float:
        """The `noise_variance` that was used."""
        return self._posteriors[0].noise_variance

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's weights, of shape (feature,)."""
        return self._line()[0][0]

    @property
    def intercept_(self) -> float:
        """A linear model's intercept. The prediction is `X @ coef_ + intercept_`."""
        return float(self._line()[1][0])

    def predict(
        self, X: Matrix, return_std: bool = False, diagonal: Vector | None = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict each row's score.

        Parameters
        ----------
        X
            As in `GPClassifier.predict`.
        return_std : bool, default False
            Whether to give the uncertainty too.
        diagonal
            As in `GPClassifier.predict`.

        Returns
        -------
        mean : ndarray of shape (row,)
            The predicted scores.
        sd : ndarray of shape (row,)
            Only with `return_std`: the standard deviation of a new observation, which includes the noise.
        """
        mean, variance = self._latent(X, diagonal)
        return (mean[:, 0], np.sqrt(variance[:, 0] + self.noise_variance_)) if return_std else mean[:, 0]
