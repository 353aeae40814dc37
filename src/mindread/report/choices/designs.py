"""What a report says of crossed factors, covariates, biases by trial and drift."""

import numpy as np
import pandas as pd

from mindread.choices.measures.digits import number, width_of
from mindread.choices.measures.effects import BIAS, COVARIATE, DRIFT, FACTOR, INTERACTION, has_design, is_factorial
from mindread.choices.model.biases import MEMORY, REACH, SPANS, TYPICAL_MEMORY
from mindread.choices.result import Fit
from mindread.files.cells import and_list
from mindread.report.page import Highlight

PLACES = ("boundary", "boundary_direction", "boundary_position", "peak", "pse", "mean")
"""The kinds of quantity that are told first."""
_MOST_TERMS, _MOST_NAMED = 6, 5


def ranked_effects(fit: Fit) -> pd.DataFrame:
    """The effects, with the clear ones first and, among those and the rest, places before other quantities.

    `strength` is above 1 where the adjusted interval leaves out 0. A memory or a reach cannot be 0, so it has none.
    """
    table = fit.adjusted_effects
    kinds = np.array([fit.quantities[name].kind for name in table["quantity"]], object)
    nearer = table["adjusted_lower"].where(table["median"] > 0, table["adjusted_upper"])
    is_scale = (table["kind"] == BIAS) & np.isin(kinds, (MEMORY, REACH))
    strength = (table["median"] / (table["median"] - nearer)).mask(is_scale)
    order = np.lexsort((-strength.fillna(0), ~np.isin(kinds, PLACES), ~(strength > 1)))
    return table.assign(strength=strength).iloc[order]


def averaged_over(fit: Fit) -> str:
    names = [*(fit.roster.factors.names if is_factorial(fit) else ()), *(it.name for it in fit.roster.covariates)]
    return and_list(names)


def of_people(fit: Fit) -> list[str]:
    """The clearest effect of the factors, if there are several, and of the covariates. Then paragraphs on the rest."""
    table = ranked_effects(fit) if has_design(fit) else pd.DataFrame(columns=["kind"])
    table = table[table["kind"].isin([FACTOR, INTERACTION, COVARIATE] if is_factorial(fit) else [COVARIATE])]
    if not len(table):
        return []
    leading = table.drop_duplicates("term")
    is_clear = leading["strength"] > 1
    leading = leading[
        is_clear | ~leading["term"].map(_columns).duplicated()
    ]  # one of a factor's unclear levels will do
    clear, unclear = [], []
    for _, row in leading.head(_MOST_TERMS).iterrows():
        others = table[(table["term"] == row["term"]) & (table["strength"] > 1)]["quantity"][1:]
        also = f" It also has a clear effect on {_few([_words(fit, it) for it in others])}." if len(others) else ""
        if row["strength"] > 1:
            clear.append(_effect(fit, row) + also)
        else:
            unclear.append(_effect(fit, row))
    if len(leading) > _MOST_TERMS:
        unclear.append("The table of effects has the other terms.")
    unclear.append(f"The intervals of these effects allow for all {len(fit.adjusted_effects):,} at once.")
    first = (clear or unclear).pop(0)
    return [first, *filter(None, map(" ".join, (clear, unclear)))]


def _columns(term: str) -> str:
    """A term without its levels."""
    return " × ".join(part.partition("[")[0] for part in term.split(" × "))


def _effect(fit: Fit, row: pd.Series) -> str:
    words, (first, *others) = _words(fit, row["quantity"]), row["causes"]
    side = "higher" if row["median"] > 0 else "lower"
    if row["kind"] == COVARIATE and first.startswith("for each"):
        claim = f"{words} {'rises' if row['median'] > 0 else 'falls'} by {_size(row)} {first}"
    elif others:
        inner = " × ".join(row["term"].split(" × ")[: len(others)])
        claim = f"the effect of {inner} on {words} is {_size(row)} {side} {others[-1]}"
    else:
        claim = f"{words} is {_size(row)} {side} {first}"
    lower, upper = sorted(np.sign(row["median"]) * row[["adjusted_lower", "adjusted_upper"]])
    interval = f"95% interval {number(lower, _width(row))} to {number(upper, _width(row))}"
    if row["strength"] > 1:
        return f"{claim[0].upper()}{claim[1:]} ({interval})."
    verdict = f"There is no clear {'interaction' if others else 'effect'} of {_columns(row['term'])}"
    return f"{verdict}: at the best estimate, {claim} ({interval})."


def of_trials(fit: Fit) -> str:
    """A paragraph on each term of `bias_by`."""
    if not (has_design(fit) and fit.setup.biases):
        return ""
    sentences, table = [], ranked_effects(fit)
    for term, rows in table[table["kind"] == BIAS].groupby("term", sort=False):
        kinds = np.array([fit.quantities[name].kind for name in rows["quantity"]])
        row = rows[kinds == "largest_pull"].iloc[0] if "largest_pull" in kinds else rows.iloc[0]
        words, value = _words(fit, row["quantity"]), _estimate(row)
        if not row["strength"] > 1:
            sentences.append(f"There is no clear effect of {term} in {_whom(fit)}: {words} is {value}.")
            continue
        away = ", so it is a push away" if "pull" in fit.quantities[row["quantity"]].kind and row["median"] < 0 else ""
        sentences.append(f"In {_whom(fit)}, {words} is {value}{away}.")
        for name in rows["quantity"][np.isin(kinds, (MEMORY, REACH))]:
            sentences.append(_scale(fit, name))
    return " ".join(sentences)


def _scale(fit: Fit, name: str) -> str:
    row, is_memory = fit.summary().loc[name], fit.quantities[name].kind == MEMORY
    if row["set_by"] == "prior" or np.isnan(row["median"]):
        return f"These trials do not show {'how long the memory is' if is_memory else 'how far the pull reaches'}."
    median, lower, upper = (
        number(row[it], width_of(row["lower"], row["upper"])) for it in ("median", "lower", "upper")
    )
    if not is_memory:
        return f"The pull is greatest at a difference of {median} (90% interval {lower} to {upper})."
    people = fit.by_participant()[name]
    each = f", and people's run from {people.min():.1f} to {people.max():.1f}" if len(fit.participants) > 1 else ""
    return f"The memory of that average is {median} trials (90% interval {lower} to {upper}){each}."


def of_drift(fit: Fit) -> str:
    if fit.roster.timeline is None:
        return ""
    table = pd.DataFrame({"participant": "", "condition": ""} | dict(fit.by_trial()))
    if not table["departs"].any():
        return "Drift was allowed for, but nothing that these trials determine clearly changes over them."
    is_group, sentences = len(fit.participants) > 1, list[str]()
    is_shared = (table["participant"] == "") | (not is_group)
    for condition, rows in table[is_shared].groupby("condition", sort=False):
        if rows["departs"].any() and len(sentences) < _MOST_TERMS:
            course = _course(fit, rows[rows["quantity"] == _leading(fit, rows)].dropna())
            sentences.append(f"In “{condition}”, {course}" if condition else course[0].upper() + course[1:])
    if names := [f"“{name}”" for name in dict.fromkeys(table[~is_shared & table["departs"]]["participant"])]:
        who = f"{len(names)} of the {len(fit.participants)} people"
        if len(names) <= min(_MOST_NAMED, len(fit.participants) - 1):
            who += f" ({and_list(names)})"
        words = _words(fit, _leading(fit, table[~is_shared]))
        alone = " No clear change is common to them." if fit.population is not None and not sentences else ""
        sentences.append(f"There is a clear change over the trials in {who}, such as in {words}.{alone}")
    return " ".join([*sentences, "The other estimates are averages over the trials."])


def _leading(fit: Fit, rows: pd.DataFrame) -> str:
    """The quantity that departs most often, and a place if any does."""
    counts = rows["quantity"][rows["departs"]].value_counts(sort=False)
    return str(max(counts.index, key=lambda name: (fit.quantities[name].kind in PLACES, counts[name])))


def _course(fit: Fit, rows: pd.DataFrame) -> str:
    """One observer's quantity at the start and at the end, and between them if it goes further there."""
    first, last = rows.iloc[0], rows.iloc[-1]
    values = first["median"], last["median"], rows["median"].min(), rows["median"].max()
    start, end, low, high = (number(value, width_of(first["lower"], first["upper"])) for value in values)
    whose = "in the typical person, " if fit.population is not None else ""
    text = f"{whose}{_words(fit, first['quantity'])} changes over the trials, "
    text += f"from {start} at the start to {end} at the end"
    is_further = values[3] - values[2] > 1.5 * abs(values[1] - values[0])
    return f"{text}, and ranges from {low} to {high} on the way." if is_further else f"{text}."


def highlights(fit: Fit) -> list[Highlight]:
    if not has_design(fit):
        return []
    table = ranked_effects(fit).query("strength > 1").drop_duplicates("term")
    if not is_factorial(fit):
        table = table[table["kind"] != FACTOR]
    found = []
    for _, row in table.iterrows():
        lower, upper = (number(row[it], _width(row)) for it in ("adjusted_lower", "adjusted_upper"))
        name = row["quantity"].partition("[")[0].replace("_", " ")
        label = {COVARIATE: f"{name} by {row['term']}", DRIFT: f"change in {name} over the trials"}.get(
            row["kind"], f"{name}, {row['term']}"
        )
        found.append(Highlight(number(row["median"], _width(row)), label, f"adjusted 95% interval {lower} to {upper}"))
    return found


def methods(fit: Fit) -> list[str]:
    roster, sentences = fit.roster, []
    if is_factorial(fit):
        names = [
            f"{name} ({'within' if is_within else 'between'} participants)"
            for name, is_within in zip(roster.factors.names, roster.is_within, strict=True)
        ]
        sentences.append(f"The conditions crossed {and_list(names)}, with all their interactions.")
    if roster.covariates:
        sentences.append(
            f"The unconstrained parameters were linear in {and_list([it.name for it in roster.covariates])}. "
            "A covariate's effect on a quantity is the typical person's slope from one SD below its mean to one above."
        )
    if terms := list(dict.fromkeys(bias.term.name for bias in fit.setup.biases)):
        sentences.append(f"Responses were biased in proportion to {and_list(terms)}.")
    if any(bias.in_layout.scale == MEMORY for bias in fit.setup.biases):
        sentences.append(
            "A recent value was an average of earlier trials with exponentially falling weights, whose time constant "
            f"was learned, between {TYPICAL_MEMORY * np.exp(-SPANS[MEMORY]):.1f} and "
            f"{TYPICAL_MEMORY * np.exp(SPANS[MEMORY]):.0f} trials."
        )
    if any(bias.in_layout.scale == REACH for bias in fit.setup.biases):
        sentences.append("The previous trial's pull was the derivative of a Gaussian, of learned height and width.")
    if roster.timeline:
        sentences.append(
            f"The distributions and the bias followed Gaussian random walks over {roster.n_stretches} stretches of "
            "each participant's trials, with learned step sizes."
        )
    return sentences


def _words(fit: Fit, name: str) -> str:
    quantity = fit.quantities[name]
    if quantity.kind in ("mean", "sd"):
        return f"{quantity.words} of the distribution"
    return quantity.words


def _whom(fit: Fit) -> str:
    return "the average person" if fit.is_apart else "this person" if fit.population is None else "the typical person"


def _width(row: pd.Series) -> float:
    return width_of(row["adjusted_lower"], row["adjusted_upper"])


def _size(row: pd.Series) -> str:
    return number(abs(row["median"]), _width(row))


def _estimate(row: pd.Series) -> str:
    median, lower, upper = (number(row[it], _width(row)) for it in ("median", "adjusted_lower", "adjusted_upper"))
    return f"{median} (adjusted 95% interval {lower} to {upper})"


def _few(parts: list[str]) -> str:
    return and_list(parts if len(parts) <= 3 else [*parts[:2], f"{len(parts) - 2} more"])
