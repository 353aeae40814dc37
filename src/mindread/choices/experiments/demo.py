"""The choices of the demo."""

from mindread.choices.experiments.simulation import Observer, simulate
from mindread.choices.fitting import fit
from mindread.choices.result import Fit
from mindread.observer.stated import Mixture


def demo_fit(seed: int, n_jobs: int | None) -> Fit:
    """The fit to a simulated person who has two sizes of fish in mind."""
    bounds, fish = [(0.3, 8.35)], Mixture([3.0, 5.6], [0.45, 0.35], [0.6, 0.4])
    observer = Observer(fish, bounds=bounds, noise=0.15, attention=0.95, features=["fish height (cm)"])
    trials = [simulate(observer, task, 500, seed=seed) for task in ("preference", "discrimination")]
    return fit(trials, bounds=bounds, seed=seed, n_jobs=n_jobs)
