"""`mindread demo`."""

from pathlib import Path
from typing import Any

from mindread.cli.options import NJobs, Out, Overwrite, Seed, analysis, command_line

_FOLDER = Path("mindread-demo")


def demo(out: Out = _FOLDER, seed: Seed = 0, n_jobs: NJobs = None, overwrite: Overwrite = False) -> None:
    """Run both analyses on simulated data, and show the truth beside each estimate."""
    with analysis(out, overwrite) as folder:
        import joblib

        from mindread.runtime.parallel import parallel_map

        halves = {name: folder / name for name in ("choices", "brain")}
        # First use is mostly compilation, and Numba compiles only one thing at a time in a process.
        with joblib.parallel_config(backend="loky"):
            done = parallel_map(_half, (seed, command_line()), halves, seed=seed, n_jobs=n_jobs, label="Analyses")
    print("All data here are simulated. Each report shows the truth beside the estimate.\n")
    print(f"From choices\n{done[0]['text']}\nReport: {out / 'choices' / 'report.html'}\n")
    print(f"From brain images\n{done[1]['text']}\nReport: {out / 'brain' / 'report.html'}")


def _half(settings: tuple[int, str], folder: Path, _: object) -> dict[str, Any]:
    """Run the analysis that the folder is named after, and write its results there."""
    seed, command = settings
    folder.mkdir()
    if folder.name == "choices":
        from mindread.choices.experiments.demo import demo_fit
        from mindread.report.choices.report import write_choices

        write_choices(fit := demo_fit(seed, 1), folder, command)
        return {"text": str(fit)}
    from mindread.brain.simulate import demo_study
    from mindread.report.brain.report import write_brain

    write_brain(study := demo_study(seed, 1), folder, command)
    return {"text": str(study)}
