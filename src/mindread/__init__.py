"""Infer mental distributions from choices, and groups from brain images, with honest probabilities.

Each name loads on first use, so that importing the package, or asking the command for help, is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mindread.api import demo as demo
    from mindread.api import load as load
    from mindread.brain.result import BrainResult as BrainResult
    from mindread.brain.simulate import simulate_cohort as simulate_cohort
    from mindread.brain.study import classify as classify
    from mindread.brain.study import regress as regress
    from mindread.choices.comparison import compare as compare
    from mindread.choices.comparison import divergence as divergence
    from mindread.choices.fitting import fit as fit
    from mindread.choices.live import Live as Live
    from mindread.choices.planning import plan as plan
    from mindread.choices.reading import read_trials as read_trials
    from mindread.choices.result import Fit as Fit
    from mindread.choices.simulation import Observer as Observer
    from mindread.choices.simulation import random_trials as random_trials
    from mindread.choices.simulation import simulate as simulate
    from mindread.choices.study_file import read_study as read_study
    from mindread.choices.trials import Trials as Trials
    from mindread.decoding.cross_validation import cross_validate as cross_validate
    from mindread.decoding.estimators import GPClassifier as GPClassifier
    from mindread.decoding.estimators import GPRegressor as GPRegressor
    from mindread.decoding.modalities import Gram as Gram
    from mindread.decoding.study import Study as Study
    from mindread.observer.priors import Priors as Priors
    from mindread.observer.stated import Mixture as Mixture
    from mindread.observer.tasks import Task as Task
    from mindread.report.brain import brain_report as brain_report
    from mindread.report.brain_anatomy import plot_glass_brain as plot_glass_brain
    from mindread.report.brain_anatomy import plot_slices as plot_slices
    from mindread.report.brain_figures import plot_features as plot_features
    from mindread.report.brain_figures import plot_null as plot_null
    from mindread.report.brain_figures import plot_predictions as plot_predictions
    from mindread.report.brain_figures import plot_regions as plot_regions
    from mindread.report.brain_figures import plot_scores as plot_scores
    from mindread.report.brain_figures import plot_sites as plot_sites
    from mindread.report.choices import choices_report as choices_report
    from mindread.report.choices_curves import plot_decision_curve as plot_decision_curve
    from mindread.report.choices_curves import plot_people as plot_people
    from mindread.report.choices_density import plot_density as plot_density
    from mindread.report.choices_density import plot_prior as plot_prior
    from mindread.report.choices_figures import plot_comparison as plot_comparison
    from mindread.report.choices_figures import plot_parameters as plot_parameters
    from mindread.report.choices_figures import plot_plan as plot_plan
    from mindread.report.choices_figures import plot_predictive_check as plot_predictive_check
    from mindread.runtime.checkpoints import checkpoints as checkpoints
    from mindread.runtime.errors import MindreadError as MindreadError
    from mindread.runtime.errors import MindreadWarning as MindreadWarning
    from mindread.runtime.progress import show_progress as show_progress

_HOMES = {
    "demo": "api",
    "load": "api",
    "BrainResult": "brain.result",
    "simulate_cohort": "brain.simulate",
    "classify": "brain.study",
    "regress": "brain.study",
    "compare": "choices.comparison",
    "divergence": "choices.comparison",
    "fit": "choices.fitting",
    "Live": "choices.live",
    "plan": "choices.planning",
    "read_trials": "choices.reading",
    "Fit": "choices.result",
    "Observer": "choices.simulation",
    "random_trials": "choices.simulation",
    "simulate": "choices.simulation",
    "read_study": "choices.study_file",
    "Trials": "choices.trials",
    "cross_validate": "decoding.cross_validation",
    "GPClassifier": "decoding.estimators",
    "GPRegressor": "decoding.estimators",
    "Gram": "decoding.modalities",
    "Study": "decoding.study",
    "Priors": "observer.priors",
    "Mixture": "observer.stated",
    "Task": "observer.tasks",
    "brain_report": "report.brain",
    "plot_glass_brain": "report.brain_anatomy",
    "plot_slices": "report.brain_anatomy",
    "plot_features": "report.brain_figures",
    "plot_null": "report.brain_figures",
    "plot_predictions": "report.brain_figures",
    "plot_regions": "report.brain_figures",
    "plot_scores": "report.brain_figures",
    "plot_sites": "report.brain_figures",
    "choices_report": "report.choices",
    "plot_decision_curve": "report.choices_curves",
    "plot_people": "report.choices_curves",
    "plot_density": "report.choices_density",
    "plot_prior": "report.choices_density",
    "plot_comparison": "report.choices_figures",
    "plot_parameters": "report.choices_figures",
    "plot_plan": "report.choices_figures",
    "plot_predictive_check": "report.choices_figures",
    "checkpoints": "runtime.checkpoints",
    "MindreadError": "runtime.errors",
    "MindreadWarning": "runtime.errors",
    "show_progress": "runtime.progress",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
