"""Thresholds and points of subjective equality beside psignifit's, on ten people's comparisons of intervals."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.observer.common import people, show, which_is_longer
from benchmarks.speed.peers import run_peer
from mindread.choices.fitting import fit_quietly


def main():
    trials = which_is_longer()
    fit = fit_quietly(trials, log_scale="interval_s", pooling="none", priors={"components": 1})
    ours, standard = fit.by_participant().set_index("participant"), fit.quantities.thresholds[0].pairings[0].standard
    given = {
        own.participant[0]: [np.log(own.stimuli[:, 0, 0] / own.stimuli[:, 1, 0]), own.response == 0]
        for own in people(trials)
    }
    theirs = pd.DataFrame(run_peer(["psignifit"], Path(__file__).with_name("psychometric_peer.py"), given)).T
    pse = np.log(ours["pse"] / fit.setup.space.to_user(np.array([standard]))[0])
    table = pd.DataFrame({"our PSE": pse, "our threshold": ours["threshold"]}).join(theirs.add_prefix("their "))
    show(table, "As the natural log of first / second")
    for name in ("PSE", "threshold"):
        own = table[f"our {name}"]
        inside = own.between(table[f"their {name} lower"], table[f"their {name} upper"]).sum()
        print(f"{name}: largest gap {(own - table[f'their {name}']).abs().max():.3f}; {inside} in their 68% interval")


if __name__ == "__main__":
    main()
