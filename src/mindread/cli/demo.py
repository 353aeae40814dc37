"""`mindread demo`."""

from pathlib import Path

from mindread.cli.options import NJobs, Out, Overwrite, Seed, analysis, command_line

_FOLDER = Path("mindread-demo")


def demo(out: Out = _FOLDER, seed: Seed = 0, n_jobs: NJobs = None, overwrite: Overwrite = False) -> None:
    """Run both analyses on simulated data, and show the truth beside each estimate."""
    with analysis(out, overwrite) as folder:
        from mindread import api
        from mindread.report.brain.report import write_brain
        from mindread.report.choices.report import write_choices

        fit, study = api.demo(seed, n_jobs)
        for name in ("choices", "brain"):
            (folder / name).mkdir()
        write_choices(fit, folder / "choices", command_line())
        write_brain(study, folder / "brain", command_line())
    print("All data here are simulated. Each report shows the truth beside the estimate.\n")
    print(f"From choices\n{fit}\nReport: {out / 'choices' / 'report.html'}\n")
    print(f"From brain images\n{study}\nReport: {out / 'brain' / 'report.html'}")
