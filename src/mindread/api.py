"""Calls that span both analyses."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mindread.runtime.errors import MindreadError

if TYPE_CHECKING:
    from mindread.brain.result import BrainResult
    from mindread.choices.result import Fit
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


def demo(seed: int = 0, n_jobs: int | None = None) -> tuple["Fit", "BrainResult"]:
    """Run both analyses on simulated data: a person with two sizes of fish in mind, and a cohort with tissue loss."""
    from mindread.brain.simulate import demo_study
    from mindread.choices.fitting import fit
    from mindread.choices.simulation import Observer, simulate
    from mindread.observer.stated import Mixture

    bounds, fish = [(0.3, 8.35)], Mixture([3.0, 5.6], [0.45, 0.35], [0.6, 0.4])
    observer = Observer(fish, bounds=bounds, noise=0.15, attention=0.95, features=["fish height (cm)"])
    trials = [simulate(observer, task, 500, seed=seed) for task in ("preference", "discrimination")]
    return fit(trials, bounds=bounds, seed=seed, n_jobs=n_jobs), demo_study(seed, n_jobs)
