"""`classify` and `regress`. Their options are written out, since editors show only what stands in the source."""

from collections.abc import Sequence
from pathlib import Path

from mindread.brain.arguments import Image, Images, Names, Tables
from mindread.brain.options import Options
from mindread.brain.result import BrainResult
from mindread.brain.study import run_study
from mindread.decoding.arguments import Folding
from mindread.files.codes import Missing
from mindread.files.reader import Source
from mindread.files.where import Where
from mindread.runtime.docstrings import explained


@explained
def classify(
    table: Source,
    *,
    label: str,
    positive: str | float | None = None,
    negative: str | float | None = None,
    prevalence: float | None = None,
    images: Images | None = None,
    features: str | Path | Sequence[str | Path] | None = None,
    join: Tables | None = None,
    participant: str | None = None,
    where: Where = None,
    missing: Missing = None,
    mask: Image | Sequence[Image] | None = None,
    atlas: Image | Sequence[Image] | None = None,
    mesh: Image | Sequence[Image] | None = None,
    by_region: bool = False,
    smoothing: float | Sequence[float] | None = None,
    tangent: bool = False,
    confounds: Names | None = None,
    categorical: Names | None = None,
    groups: str | None = None,
    strata: str | None = None,
    blocks: str | None = None,
    standardise_within: str | None = None,
    kernel: str = "linear",
    cv: Folding = 10,
    repeats: int | None = None,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BrainResult:
    """Tell groups apart from brain images or features, and map what says so.

    The people are split into folds. Each fold is predicted by a model that has learned only from the other folds, so
    the scores say how well it would do on new people.

    Parameters
    ----------
    table : path or DataFrame
        The table of participants, with a row for each image.
    label : str
        The column of classes, such as the diagnosis.
    positive : str or number, optional
        The class to give the probability of, such as "patient". Leave it out to tell three or more classes apart.
    negative : str or number, optional
        The class to set against `positive`, if the column has more than two.
    prevalence : float, optional
        The share of positive people where the model would be used, such as 0.02. The report then says how often a
        positive or a negative call would be right there.
    images : str, or list of str, paths or nibabel images, optional
        A column of paths to images, or a pattern such as `"{participant_id}/anat/*_gm.nii.gz"`. Each column or pattern
        is one modality (kind of data), which gets its own maps and its own score.

        You can also give a list of paths or nibabel images with one for each row, or one 4-D image.
    features : str, path or a list of them, optional
        Columns of numbers to predict from, such as `"lh_*,rh_*"`, or the name of a table in `join`. Each pattern, table
        or list with commas is one modality, and columns that you name singly make one together. A pattern skips the
        label, the ID and the columns that other options name.

        Features are standardised inside each fold. A fit's `condition` and `n_trials` are not used.
    join : path, DataFrame or a list of them, optional
        Another table with a row for each person, or the folder of a fit to choices. It is matched by ID.
    participant : str, optional
        The column of people's IDs, if it is not called "participant_id" or the like.
    where, missing
        As in `read_trials`.
    mask : path, nibabel image or a list of them, optional
        An image of 0 and 1. Only the voxels where it is 1 are used. Give one for all `images`, or one for each
        modality or hemisphere.
    atlas : path, nibabel image or a list of them, optional
        An image that numbers the regions, for a table of the maps by region. For connectomes, a list of the regions.
        Give one for all `images`, or one for each modality or hemisphere.
    mesh : path, nibabel image or a list of them, optional
        A hemisphere's mesh, such as lh.white, if your surfaces are not on a standard one.
    by_region : bool, default False
        Let each fold learn how much weight to give each region of the `atlas`. For connectomes, each pair of networks
        counts as a region.
    smoothing : float or list of float, optional
        Smooth the images to this full width at half maximum, in millimetres. Give up to 8 widths, such as 0, 6 and 12,
        to let each fold choose one. Connectomes are not smoothed.
    tangent : bool, default False
        Express each connectome as its departure from the training people's average (the tangent space).
    confounds : str or list of str, optional
        Columns that may explain the result by themselves, such as "age,sex,site". Each fold removes their effect from
        the data. The result also says how well they predict alone, and what the images or features add to them.
    categorical : str or list of str, optional
        Those `confounds` whose numbers are codes and not amounts, such as a site's number. Text always is a code. By
        default this is guessed, with a warning if in doubt.
    groups : str, optional
        A column such as run, family or site. Rows with the same value are never split between training and test.
    strata : str, optional
        A column such as site. Each of its values gets its own scores, and labels are shuffled only within one.
    blocks : str, optional
        A column that numbers blocks of rows, whose labels are shuffled a block at a time. In a 4-D file the default is
        each stretch of one label.
    standardise_within : str, optional
        A column such as run. Each voxel is z-scored within each of its values.
    kernel : {"linear", "rbf"}, default "linear"
        The kind of model. "linear" gives each voxel or feature a weight. "rbf" can follow a curved relation, but has
        no map of weights.
    cv : int, "loo", splitter or list of (train, test), default 10
        The number of folds, or "loo" to leave out one row at a time. With `groups`, "loo" leaves out one group at a
        time.

        You can also give a scikit-learn splitter, or your own lists of rows. Count from 0 over all rows of the table,
        including any that are left out.
    repeats : int, optional
        How often to split the rows into new folds. The default is 5, and falls to 2 from 500 rows.
    permutations : int, default 0
        How often to repeat the whole analysis on shuffled labels, to get p-values. Use 1,000 or more for a paper.
    seed, n_jobs
        As in `fit`.

    Returns
    -------
    BrainResult
        The scores, each person's prediction, the maps, and a model for new people. Print it for a summary, or pass it
        to `brain_report`.

    Examples
    --------
    >>> import mindread as mr
    >>> table = mr.simulate_cohort("cohort", n=40, loss=0.3, voxel_size=8)
    >>> result = mr.classify(table, images="image", label="group", positive="patient", confounds="age")
    >>> result.scores["auc"] > 0.8
    True
    >>> result.maps()["pattern"].to_filename("pattern.nii.gz")
    """
    return run_study(Options(locals()))


@explained
def regress(
    table: Source,
    *,
    target: str,
    images: Images | None = None,
    features: str | Path | Sequence[str | Path] | None = None,
    join: Tables | None = None,
    participant: str | None = None,
    where: Where = None,
    missing: Missing = None,
    mask: Image | Sequence[Image] | None = None,
    atlas: Image | Sequence[Image] | None = None,
    mesh: Image | Sequence[Image] | None = None,
    by_region: bool = False,
    smoothing: float | Sequence[float] | None = None,
    tangent: bool = False,
    confounds: Names | None = None,
    categorical: Names | None = None,
    groups: str | None = None,
    strata: str | None = None,
    blocks: str | None = None,
    standardise_within: str | None = None,
    kernel: str = "linear",
    cv: Folding = 10,
    repeats: int | None = None,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BrainResult:
    """Predict a score from brain images or features, and map what says so.

    Each person gets a predicted score and a 95% interval, from a model that has not seen them.

    Parameters
    ----------
    table
        As in `classify`.
    target : str
        The column of scores to predict, such as age.
    images, features, join, participant, where, missing, mask, atlas, mesh, by_region, smoothing, tangent
        As in `classify`.
    confounds
        As in `classify`. The predicted score includes what they predict.
    categorical, groups, strata, blocks, standardise_within, kernel, cv, repeats, permutations, seed, n_jobs
        As in `classify`.

    Returns
    -------
    BrainResult
        The accuracy, each person's prediction, the maps, and a model for new people. Print it for a summary, or pass
        it to `brain_report`.

    Examples
    --------
    >>> import mindread as mr
    >>> table = mr.simulate_cohort("cohort", n=40, loss=0.3, voxel_size=8)
    >>> result = mr.regress(table, images="image", target="memory")
    >>> result.scores["r2"] > 0.3
    True
    >>> result.predictions[["observed", "predicted", "lower", "upper"]].shape
    (40, 4)
    """
    return run_study(Options(locals()))
