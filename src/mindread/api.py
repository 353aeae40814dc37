"""Calls that span both analyses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError

if TYPE_CHECKING:
    import pandas as pd

    from mindread.brain.result import BrainResult
    from mindread.choices.result import Fit
    from mindread.choices.trials import Trials
    from mindread.decoding.study import Study
    from mindread.files.store import Stored


def load(path: str | Path) -> "Fit | BrainResult | Study":
    """Open a saved result of any kind.

    Parameters
    ----------
    path : str or Path
        A file that a result's `save` wrote, or the output folder of a command.

    Returns
    -------
    Fit, BrainResult or Study
        The result, of the kind that was saved.
    """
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


@explained
def compare(
    fit: "Fit | Trials | Sequence[Trials] | Mapping[str, Fit | BrainResult | Study]",
    held_out: "Trials | None" = None,
    *,
    gp_trials: int | None = None,
    n_jobs: int | None = None,
) -> "pd.DataFrame":
    """Set models against each other, by how well they predict data that they have not seen.

    Parameters
    ----------
    fit : dict, Fit, Trials or list of Trials
        A dict of results by name: fits of the same trials, or brain results or studies of the same people.

        Or one fit, which is set beside two rivals. The "flat observer" is the same model with nothing in mind but flat
        distributions. The "rbf GP" is a flexible curve (a Gaussian process) with no theory behind it, which pools
        people if the fit does. Trials are fitted first.
    held_out : Trials, optional
        For choices: new trials to predict. By default each fitted trial is predicted from the others.
    gp_trials : int, optional
        The most trials that the "rbf GP" learns from, for each person and condition. The default is 1,000.
    n_jobs
        As in `fit`.

    Returns
    -------
    DataFrame
        For choices, a row for each model. `log_loss` is its mean surprise at a response, in nats, and lower is better.
        `excess` is how much higher that is than in the first row. Each has a standard error over trials. Several fits
        come back best first.

        For brain results, a row for each `model`, each one that it is set `against`, and each `score`. It has the
        model's `value`, the `other` one's, and their `difference`. The 95% interval from `lower` to `upper` is paired
        by person.

    Examples
    --------
    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([4.0], 0.8), bounds=[(0, 10)], noise=0.2)
    >>> losses = mr.compare(mr.fit(mr.simulate(person, "preference", 300)))["log_loss"]
    >>> print(losses["observer"] < losses["flat observer"])
    True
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


@explained
def demo(seed: int = 0, n_jobs: int | None = None) -> tuple["Fit", "BrainResult"]:
    """Run both analyses on simulated data, whose truth the reports then show beside the estimates.

    Parameters
    ----------
    seed, n_jobs
        As in `fit`.

    Returns
    -------
    fit : Fit
        The fit to the choices of a person who has two sizes of fish in mind.
    result : BrainResult
        The classification of a cohort whose patients have lost grey matter.
    """
    from mindread.brain.simulate import demo_study
    from mindread.choices.experiments.demo import demo_fit

    return demo_fit(seed, n_jobs), demo_study(seed, n_jobs)
