"""`mindread fit`, `mindread plan`, and `mindread predict` for a fit."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.cli.options import (
    Missing,
    NJobs,
    Out,
    Overwrite,
    Scheduler,
    Seed,
    Where,
    analysis,
    command_line,
    option,
    split,
)
from mindread.runtime.errors import MindreadError, MindreadWarning

Bounds = Annotated[list[str] | None, option("LOW,HIGH", "Repeat for each feature.")]
PriorsName = Annotated[str | None, option("NAME|FILE", "State your own in a TOML file.")]
_FIT_OPTIONS = (
    "bounds",
    "priors",
    "pooling",
    "log_scale",
    "circular",
    "percept",
    "rule",
    "encoding",
    "drift",
    "min_ess",
    "max_steps",
    "seed",
    "n_jobs",
)


def fit(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Or a TOML study file.")],
    out: Out,
    task: Annotated[str | None, option("TASK")] = None,
    stimulus: Annotated[list[str] | None, option("COLS", "Repeat for each stimulus.")] = None,
    response: Annotated[str | None, option("COL")] = None,
    responses: Annotated[str | None, option("A,B")] = None,
    keys: Annotated[list[str] | None, option("COL=VALUE:A,B", "Repeat for each condition.")] = None,
    counts: Annotated[str | None, option("COLS")] = None,
    total: Annotated[str | None, option("COL")] = None,
    participant: Annotated[str | None, option("COL")] = None,
    condition: Annotated[list[str] | None, option("COLS")] = None,
    covariates: Annotated[list[str] | None, option("COLS")] = None,
    bias_by: Annotated[list[str] | None, option("COLS")] = None,
    noise_by: Annotated[str | None, option("COLS")] = None,
    block: Annotated[str | None, option("COL")] = None,
    trial: Annotated[str | None, option("COL")] = None,
    where: Where = None,
    missing: Missing = None,
    join: Annotated[list[str] | None, option("TABLE")] = None,
    winner: Annotated[str | None, option("COLS")] = None,
    loser: Annotated[str | None, option("COLS")] = None,
    stimulus_table: Annotated[str | None, option("TABLE")] = None,
    features: Annotated[str | None, option("NAMES")] = None,
    bounds: Bounds = None,
    log_scale: Annotated[str | None, option("NAMES")] = None,
    circular: Annotated[str | None, option("NAMES")] = None,
    percept: Annotated[str | None, option("HOW")] = None,
    rule: Annotated[str | None, option("HOW")] = None,
    encoding: Annotated[str | None, option("HOW")] = None,
    drift: Annotated[bool | None, typer.Option("--drift")] = None,
    priors: PriorsName = None,
    pooling: Annotated[str | None, option("HOW")] = None,
    min_ess: Annotated[int | None, option("N")] = None,
    max_steps: Annotated[int | None, option("N")] = None,
    seed: Annotated[int | None, option("N", min=0)] = None,
    n_jobs: NJobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Infer the distribution that each person holds in mind, from their choices."""
    given = {name: value for name, value in locals().items() if value is not None}
    with analysis(out, overwrite, scheduler) as folder:
        from mindread.choices import fitting
        from mindread.report.choices.report import write_choices

        result = fitting.fit(**fit_arguments(given))
        write_choices(result, folder, command_line())
    print(f"{result}\nReport: {out / 'report.html'}")


def plan(
    out: Out,
    task: Annotated[str, option("TASK")],
    bounds: Bounds = None,
    priors: PriorsName = None,
    pilot: Annotated[Path | None, option("DIR", "Simulate people like those of this fit, not from the priors.")] = None,
    n_trials: Annotated[str, option("N,N")] = "50,100,200,400,800",
    participants: Annotated[str, option("N,N")] = "1",
    effect: Annotated[str | None, option("NAME=SIZE")] = None,
    design: Annotated[str, option("HOW")] = "between",
    spread: Annotated[float | None, option("SD")] = None,
    repeats: Annotated[int, option("N", min=1)] = 10,
    seed: Seed = 0,
    n_jobs: NJobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Find how many trials and people a study needs, by simulating and fitting it."""
    with analysis(out, overwrite, scheduler) as folder:
        from mindread.api import load
        from mindread.choices.experiments import planning
        from mindread.choices.result import Fit
        from mindread.report.choices.plan import mean_errors, write_plan

        observer: Any = load(pilot) if pilot else _priors(priors or "default")
        if pilot and (priors or not isinstance(observer, Fit)):
            raise MindreadError("--pilot takes the folder of a fit to choices, whose own priors are used.")
        counts = _numbers("--n-trials", n_trials, int), _numbers("--participants", participants, int)
        options: dict[str, Any] = {"effect": effect and _effect(effect), "design": design, "spread": spread}
        table = planning.plan(
            observer, task, *counts, **options, bounds=_bounds(bounds), repeats=repeats, seed=seed, n_jobs=n_jobs
        )
        write_plan(table, folder, command_line())
    print(f"{mean_errors(table).to_string(index=False, float_format='{:.3f}'.format)}\nReport: {out / 'report.html'}")


def predict_choices(result: Any, table: str, out: Path, overwrite: bool, where: list[str] | None, **given: Any) -> None:
    """Write each trial's row with its probabilities. Options that are given replace those of the fitted trials."""
    import numpy as np

    from mindread.choices.reading.table import read_like
    from mindread.files.output import output_file
    from mindread.files.writers import write_tsv

    given = _reading({name: value for name, value in given.items() if value is not None})
    fitted = next((it for it in result.trials if it.task.name == given.get("task")), result.trials[0])
    reading = fitted.reading or fitted.frame_reading()
    if "task" in given and given["task"] != fitted.task.name:
        reading = {
            name: reading[name]
            for name in ("participant", "condition", "covariates", "noise_by", "join", "missing")
            if name in reading
        }
    elif "stimuli" in given:
        reading = {name: value for name, value in reading.items() if name not in ("winner", "loser")}
    if "stimuli" not in reading | given and "winner" not in reading:
        raise MindreadError("For a task that was not fitted, name its stimuli with --stimulus.")
    with output_file(out, overwrite) as file:
        trials, rows = read_like(table, reading | given, where)
        trials = result.adopt(trials)
        probabilities = result.predict(trials)
        names = ["expected_response"] if trials.task.is_estimation else [f"probability_{it}" for it in trials.responses]
        columns = dict(zip(names, probabilities.T, strict=True))
        if "winner" in trials.reading:
            columns = {"probability_winner": np.exp(trials.log_probability(probabilities))}
        write_tsv(file, rows.assign(**columns))
    score = "" if trials.response is None else f" Log loss: {result.log_loss(trials).mean():.4f} nats a trial."
    print(f"Predicted {trials!r}.{score}\nPredictions: {out}")
    if not result.converged:
        warnings.warn(result.convergence, MindreadWarning, stacklevel=1)


def fit_arguments(given: dict[str, Any]) -> dict[str, Any]:
    from mindread.choices.reading.table import read_trials
    from mindread.choices.study_file import read_study
    from mindread.observer.tasks import TASK_NAMES

    table = given["table"]
    options = fit_options(given)
    reading = {name: given[name] for name in given.keys() - {*_FIT_OPTIONS, "table", "out", "scheduler", "overwrite"}}
    if table.lower().endswith(".toml"):
        if reading:
            raise MindreadError(f"--{min(reading).replace('_', '-')} belongs in a [[trials]] section of {table}.")
        return read_study(table) | options
    if "task" not in reading:
        raise MindreadError(f"Name the task with --task: {', '.join(TASK_NAMES)}.")
    return {"trials": read_trials(table, **_reading(reading))} | options


def fit_options(given: dict[str, Any]) -> dict[str, Any]:
    """Flags as the options of `fit`."""
    convert: dict[str, Callable[[Any], Any]] = {
        "bounds": _bounds,
        "priors": _priors,
        "log_scale": split,
        "circular": split,
    }
    return {name: convert.get(name, lambda it: it)(given[name]) for name in _FIT_OPTIONS if name in given}


def _reading(given: dict[str, Any]) -> dict[str, Any]:
    """Flags as the options of `read_trials`."""
    options = {
        name: split(value) if name in ("responses", "winner", "loser", "features", "counts", "noise_by") else value
        for name, value in given.items()
    }
    for name in {"condition", "covariates", "bias_by"} & options.keys():
        options[name] = [column for each in options[name] for column in split(each)]
    if "stimulus" in options:
        options["stimuli"] = [split(columns) for columns in options.pop("stimulus")]
    if "keys" in options:
        parts = [text.rpartition(":") for text in options["keys"]]
        if not all("=" in rule for rule, _, _ in parts):
            raise MindreadError("Write --keys like order=1:f,j and repeat it for each order of the keys.")
        options["keys"] = {rule: split(keys) for rule, _, keys in parts}
    return options


def _priors(priors: str) -> Any:
    from mindread.choices.study_file import read_toml
    from mindread.observer.priors import Priors

    if not priors.lower().endswith(".toml"):
        return Priors.of(priors)
    settings = read_toml(Path(priors))
    return Priors.of(settings.get("priors", settings))


def _effect(text: str) -> dict[str, float]:
    name, _, size = text.rpartition("=")
    if not name or "," in size:
        raise MindreadError(f'--effect is "{text}". Give a quantity and the size of its change, like boundary=3.')
    return {name.strip(): _numbers("--effect", size, float)[0]}


def _bounds(bounds: list[str] | None) -> list[list[float]] | None:
    return [_numbers("--bounds", pair, float) for pair in bounds] if bounds else None


def _numbers(flag: str, text: str, kind: type) -> list[Any]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise MindreadError(f'{flag} is "{text}". Give {wanted} with commas between them.') from None
