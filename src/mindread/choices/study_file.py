"""A study of several tasks, or its priors, written as a TOML file."""

import inspect
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mindread.choices.fitting import fit
from mindread.choices.reading.table import read_trials
from mindread.files.cells import suggestion
from mindread.files.formats import decode
from mindread.observer.priors import Priors
from mindread.runtime.errors import MindreadError


def read_study(path: str | Path) -> dict:
    """Read a study of several tasks from a TOML file.

    Parameters
    ----------
    path : str or Path
        The file. It has the options of `fit` at the top, and those of `Priors` under `[priors]`. Each task has a
        `[[trials]]` section with the options of `read_trials`. Paths in it are relative to the file.

    Returns
    -------
    dict
        The arguments of `fit`, to use as `fit(**read_study("study.toml"))`.
    """
    path = Path(path)
    study = read_toml(path)
    _check_names(path, study, fit)
    tasks = study.get("trials")
    if not (tasks and isinstance(tasks, list) and all(isinstance(options, dict) for options in tasks)):
        raise MindreadError(f"{path} lists no trials. Add a [[trials]] section for each task.")
    for options in tasks:
        _check_names(path, options, read_trials)
        for name in ("table", "task"):
            if name not in options:
                raise MindreadError(f'{path}: a [[trials]] section has no {name}. Add a line {name} = "...".')
        for name in {"table", "stimulus_table", "join"} & options.keys():
            if isinstance(options[name], list):
                options[name] = [path.parent / str(each) for each in options[name]]
            else:
                options[name] = path.parent / str(options[name])
    return study | {"priors": Priors.of(study.get("priors")), "trials": [read_trials(**options) for options in tasks]}


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise MindreadError(f"There is no file {path}.")
    try:
        return tomllib.loads(decode(path.read_bytes()))
    except tomllib.TOMLDecodeError as error:
        raise MindreadError(f"{path} is not valid TOML: {error}. Put text in quotes, and write / in paths.") from None


def _check_names(path: Path, options: Mapping[str, Any], function: Callable[..., Any]) -> None:
    allowed = list(inspect.signature(function).parameters)
    for name in options:
        if name not in allowed:
            hint = suggestion(name, allowed) or f" Choose from: {', '.join(allowed)}."
            raise MindreadError(f'{path}: {function.__name__} has no option "{name}".{hint}')
