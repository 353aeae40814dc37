"""`mindread live`."""

import inspect
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.cli.choices import Bounds, PriorsName, fit_arguments, fit_options
from mindread.cli.options import option, split
from mindread.runtime.errors import MindreadError

_N_RANDOM = 5000


def live(
    out: Annotated[Path, option("FILE", "The CSV file that logs the trials. If it exists, the session goes on.")],
    candidates: Annotated[
        str | None,
        typer.Argument(metavar="CANDIDATES", help="The trials to choose from, as a table or a TOML study file."),
    ] = None,
    task: Annotated[str | None, option("TASK")] = None,
    stimulus: Annotated[list[str] | None, option("COLS", "Repeat for each stimulus.")] = None,
    responses: Annotated[str | None, option("A,B")] = None,
    noise_by: Annotated[str | None, option("COLS")] = None,
    stimulus_table: Annotated[str | None, option("TABLE")] = None,
    features: Annotated[str | None, option("NAMES")] = None,
    bounds: Bounds = None,
    log_scale: Annotated[str | None, option("NAMES")] = None,
    circular: Annotated[str | None, option("NAMES")] = None,
    percept: Annotated[str | None, option("HOW")] = None,
    rule: Annotated[str | None, option("HOW")] = None,
    encoding: Annotated[str | None, option("HOW")] = None,
    priors: PriorsName = None,
    seed: Annotated[int | None, option("N", min=0)] = None,
    n_jobs: Annotated[int | None, option("N")] = None,
) -> None:
    """Choose each trial of an experiment that another program runs.

    That program sends one JSON object a line, such as {"command": "suggest"}, and reads one back. The commands are
    suggest, observe and estimate. Without CANDIDATES, the trials are chosen among random ones inside --bounds.
    """
    given = {name: value for name, value in locals().items() if value is not None and name not in ("out", "candidates")}
    from mindread.choices.experiments.session import converse

    try:
        trials, options = _from_table(candidates, given) if candidates else _at_random(given)
        for reply in converse(trials, out.expanduser(), options, sys.stdin.buffer):
            _send(reply)
    except MindreadError as error:
        _send({"error": str(error)})
        raise


def _send(reply: dict[str, Any]) -> None:
    print(json.dumps(reply), flush=True)  # in ASCII, which reads alike in every encoding


def _from_table(table: str, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    from mindread.choices.experiments.live import Live

    options = fit_arguments(given | {"table": table})
    trials = options.pop("trials")
    sets = trials if isinstance(trials, list) else [trials]
    if len(sets) > 1:
        raise MindreadError(f"A session has one task, but {table} has {len(sets)} [[trials]] sections.")
    return sets[0], {name: options[name] for name in options.keys() & inspect.signature(Live).parameters}


def _at_random(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    from mindread.choices.experiments.simulation import random_trials
    from mindread.choices.reading.responses import response_labels

    if not {"task", "bounds"} <= given.keys() or {"stimulus", "noise_by", "stimulus_table"} & given.keys():
        raise MindreadError("Give a table of candidates with --task and --stimulus, or else --task and --bounds.")
    options = fit_options(given)
    trials = random_trials(
        given["task"],
        _N_RANDOM,
        options["bounds"],
        responses=response_labels(split(given.get("responses", ""))),
        features=split(given.get("features", "")),
        log_scale=options.get("log_scale", ()),
        seed=options.get("seed", 0),
    )
    return trials, options
