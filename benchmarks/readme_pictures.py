"""Draw the README's two pictures from the demo."""

from pathlib import Path

import mindread as mr

if __name__ == "__main__":
    folder, (fit, study) = Path(__file__).parents[1] / "docs" / "images", mr.demo()
    density = mr.plot_density(fit, truth=fit.trials[0].truth)
    density.set_size_inches(7, 3.3)
    density.savefig(folder / "choices.png", dpi=110)
    mr.plot_slices(study, ["truth", "pattern"]).savefig(folder / "brain.png", dpi=80)
