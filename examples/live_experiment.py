"""An adaptive preference experiment over two features, with a simulated participant.

To run it for real, replace the body of `present` with PsychoPy's calls.
"""

import numpy as np

import mindread as mr

BOUNDS, FEATURES, KEYS = [(1, 8), (0, 90)], ["size", "tilt"], ["f", "j"]
participant = mr.Observer(mr.Mixture([[3, 30], [6, 60]], [0.8, 10]), bounds=BOUNDS, noise=[0.15, 2], attention=0.95)
rng = np.random.default_rng(0)


def present(trial):
    """Show two stimuli, and return the key that was pressed, or None after a time-out."""
    # (left_size, left_tilt), (right_size, right_tilt) = trial.stimuli[0]
    # left.size, left.ori, right.size, right.ori = left_size, left_tilt, right_size, right_tilt
    # left.draw(); right.draw(); window.flip()
    # return (event.waitKeys(maxWait=3, keyList=KEYS) or [None])[0]
    return rng.choice(KEYS, p=participant.predict(trial)[0])


candidates = mr.random_trials("preference", 500, BOUNDS, features=FEATURES, responses=KEYS)
live = mr.Live(candidates, bounds=BOUNDS)  # make this before the participant sits down: it compiles on first use
for _ in range(100):
    trial = candidates[live.suggest()]
    if key := present(trial):
        live.observe(trial, key)
        live.trials.to_frame().to_csv("trials.csv", index=False)  # nothing is lost if the session ends early

print(mr.fit(live.trials, bounds=BOUNDS))
