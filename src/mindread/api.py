"""Calls that span both analyses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mindread.runtime.errors import MindreadError

if TYPE_CHECKING:
    import pandas as pd

    from mindread.brain.result import BrainResult
    from mindread.choices.result import Fit
    from mindread.choices.trials import Trials
    from mindread.files.store import Stored


def load(path: str | Path) -> Any:
    """Open a saved result of any kind, from its file or from the folder that holds its `model.nc`."""
    from mindread.files.store import read_result

    return restore(read_result(path), path)


def restore(stored: "Stored", path: str | Path) -> Any:
    try:
        if stored.kind == "choices":
            from mindread.choices.result import Fit

            return Fit.from_tree(stored.tree, stored.settings)
        if stored.kind == "brain":
            from mindread.brain.result import BrainResult

            return BrainResult.from_stored(stored, path)
        if stored.kind == "study":
            from mindread.decoding.study import Study

            return Study.from_tree(stored.tree)
    except (KeyError, IndexError, TypeError) as error:
        raise MindreadError(f"{path} is damaged: {error} is missing or wrong. Run the analysis again.") from error
    raise MindreadError(
        f'{path} holds a result of kind "{stored.kind}", which this version cannot open. Upgrade mindread.'
    )


def compare(
    fit: "Fit | Trials | Sequence[Trials] | Mapping[Any, Any]",
    held_out: "Trials | None" = None,
    *,
    gp_trials: int | None = None,
    n_jobs: int | None = None,
) -> "pd.DataFrame":
    """Set models against each other by their held-out predictions: brain results, or fits of choices.

    Args:
        fit: A dict of results by name: brain results or studies of the same people, or fits of the same trials. Or one
            fit, or trials to fit first, to set beside the same observer with flat distributions, and an rbf Gaussian
            process that pools people as the fit does.
        held_out: Trials to predict. Without them, each fitted trial is left out in turn.
        gp_trials: The most trials, for each person and condition, that the Gaussian process learns from (1,000).
        n_jobs: Cores to use. The default is all.

    Returns:
        For brain results, a row for each `model`, each one that it is set `against`, and each `score`: its `value`, the
        `other` one's, and their `difference`, with the `lower` and `upper` ends of its paired 95% interval.

        For choices, a row for each model: `log_loss` in nats a trial, its `excess` over the first row's, and the
        standard error of each over trials. Several fits come back best first.
    """
    from mindread.brain.findings.comparison import compare_results, has_studies

    if has_studies(fit):
        if isinstance(fit, Mapping) and (held_out is not None or gp_trials is not None):
            raise MindreadError("held_out and gp_trials are for fits of choices. Leave them out.")
        return compare_results(fit)
    from mindread.choices.checking.comparison import compare_fits, compare_with_rivals

    if isinstance(fit, Mapping):
        return compare_fits(fit, held_out)
    return compare_with_rivals(fit, held_out, gp_trials, n_jobs)


def demo(seed: int = 0, n_jobs: int | None = None) -> tuple["Fit", "BrainResult"]:
    """Run both analyses on simulated data: a person with two sizes of fish in mind, and a cohort with tissue loss."""
    from mindread.brain.simulate import demo_study
    from mindread.choices.experiments.simulation import Observer, simulate
    from mindread.choices.fitting import fit
    from mindread.observer.stated import Mixture

    bounds, fish = [(0.3, 8.35)], Mixture([3.0, 5.6], [0.45, 0.35], [0.6, 0.4])
    observer = Observer(fish, bounds=bounds, noise=0.15, attention=0.95, features=["fish height (cm)"])
    trials = [simulate(observer, task, 500, seed=seed) for task in ("preference", "discrimination")]
    return fit(trials, bounds=bounds, seed=seed, n_jobs=n_jobs), demo_study(seed, n_jobs)
