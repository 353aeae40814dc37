"""One person's prediction, split among the voxels and features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mindread.brain.arguments import Map
from mindread.brain.model.saved import Projection
from mindread.brain.new_people.reading import NewCohort
from mindread.brain.spaces import Edges
from mindread.files.cells import key, quoted, suggestion
from mindread.runtime.errors import MindreadError

FROM_CONFOUNDS = "from_confounds"


@dataclass(frozen=True)
class Explanation:
    """What each voxel or feature adds to one person's prediction.

    In a linear model, that is its weight times how far the person is from the training average there. In a curved
    model, the weight is the model's average slope on the straight way to the person (integrated gradients).

    Attributes
    ----------
    maps : dict
        The contributions, as an image or a DataFrame for each modality. Together they sum to `latent_mean`. What the
        confounds add to a regression is in a table of its own, "from_confounds".
    latent_mean : ndarray
        The model's output for this person: the predicted score, or the number that is then turned into a probability.
        With more than two classes there is one for each.
    baseline : ndarray
        The output for an average person. It is spread evenly over the voxels of the maps. If there are only features,
        it is listed as one more of them.
    """

    maps: dict[str, Map]
    latent_mean: np.ndarray
    baseline: np.ndarray


def explain(new: NewCohort, person: object, threads: int) -> Explanation:
    ids, result, model = new.people.ids(), new.result, new.result.model
    matches = np.array([key(name) == key(person) for name in ids])
    if matches.sum() != 1:
        advice = " Choose one with --where." if matches.any() else suggestion(str(person), ids)
        raise MindreadError(f"{new.people.table.name} has {matches.sum()} usable rows for {quoted(person)}.{advice}")
    if new.controls is None:  # nobody else's images are needed
        new, matches = replace(new, people=new.people.keep(matches, "another ID")), np.array([True])

    projections, parts = [], []
    for (part, design, values, projection), modality in zip(new.apply(threads), result.modalities, strict=True):
        (x,) = part.deviations(values, modality.positions, design, matches[None])
        parts.append(part.contributions(x, Projection(*(field[matches] for field in projection))))
        projections.append(projection)
    design, mean = new.design(), model.latent(projections)[0]
    from_confounds = model.baseline.mean(design)[:, None] if model.baseline else np.zeros((len(design), 1))
    offset = new.offsets(mean + from_confounds)[0][matches][0]
    total = (mean + from_confounds)[matches][0] + offset
    baseline = mean[matches][0] - sum(part.sum(axis=1) for part in parts)

    apart = {}
    if model.baseline:
        terms = (design[matches][0] - model.baseline.centre) * model.baseline.weights
        each = {confound.name: terms[span].sum() for confound, span in result.confounds.spans()}
        if new.controls:
            each["(controls)"] = offset[0]
        apart[FROM_CONFOUNDS] = pd.DataFrame(each.items(), columns=["confound", "contribution"])
    else:
        baseline += offset
    n_voxels = sum(len(modality.positions) for modality in result.modalities if modality.space)
    maps = {}
    for modality, shares in zip(result.modalities, parts, strict=True):
        if modality.space:
            shares = shares + baseline[:, None] / n_voxels
            if isinstance(modality.space, Edges) and not modality.space.directed:
                shares /= 2  # an edge stands twice in its matrix
            maps[modality.name] = modality.image(shares, result.outputs)
            continue
        if not maps:
            modality = replace(modality, features=(*modality.features, "(baseline)"))
            shares = np.column_stack([shares, baseline])
        maps[modality.name] = modality.frame({"contribution": shares}, result.outputs)
    return Explanation(maps | apart, total, baseline)
