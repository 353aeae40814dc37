"""What a report on choices leads with: the quantities that the data determine, and the contrasts that matter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mindread.choices.measures.base import LIKELY, SURE
from mindread.choices.measures.boundaries import Crossings, Planes
from mindread.choices.measures.contrasts import has_contrasts
from mindread.choices.measures.digits import number, width_of
from mindread.choices.measures.effects import is_factorial
from mindread.choices.measures.peaks import Peaks
from mindread.choices.result import Fit
from mindread.files.cells import and_list
from mindread.report.choices import designs, perception
from mindread.report.page import Highlight

_MOST_CONDITIONS, _MOST_LANDMARKS, _MOST_CONTRASTS = 6, 4, 3
_PLACES = ("boundary", "boundary_direction", "peak")


def answer(fit: Fit, comparison: pd.DataFrame) -> list[str]:
    """Paragraphs, of which the first is the finding."""
    if len(fit.conditions) < 2 or (is_factorial(fit) and has_contrasts(fit)):
        first, *rest = _described(fit, None)
        paragraphs = [first, " ".join(rest)]
        if effects := designs.of_people(fit):
            paragraphs = [
                *effects,
                f"Averaged over {designs.averaged_over(fit)}, {first[0].lower()}{first[1:]}",
                *paragraphs[1:],
            ]
    else:
        paragraphs = [*_contrasted(fit), " ".join(designs.of_people(fit))]
    paragraphs += [designs.of_trials(fit), designs.of_drift(fit)]
    return [*filter(None, [*paragraphs, perception.caveat(fit)]), _evidence(fit, comparison)]


def highlights(fit: Fit) -> list[Highlight]:
    people = len(fit.participants)
    source = f"from {people} people" if people > 1 else and_list(fit.setup.task_labels)
    found = [Highlight(f"{fit.n_trials:,}", "trials", source), *designs.highlights(fit)][:4]
    if is_factorial(fit):
        return found
    if len(fit.conditions) > 1:
        for _, row in clear_contrasts(fit).drop_duplicates("quantity").head(_MOST_CONTRASTS).iterrows():
            size, lower, upper = _difference(fit, row)
            detail = f"“{row['condition']}” minus “{row['minus']}”, adjusted 95% interval {lower} to {upper}"
            found.append(Highlight(size, f"difference in {_label(row['quantity'])}", detail))
        return found[:4]
    table, unsaid = (
        fit.summary(),
        ["prior_bias", "tolerance", "height", "log_odds", "shift", "pull", "largest_pull", "reach"],
    )
    if perception.is_confounded(fit):
        unsaid += ["peak", "mean", "sd"]
    for name, row in table[table["set_by"] == "data"].iterrows():
        if fit.quantities[name].kind not in unsaid and len(found) < 4:
            median, lower, upper = _numbers(row, _unit(fit, name))
            found.append(Highlight(median, _label(name), f"90% interval {lower} to {upper}"))
    return found


def condition_column(fit: Fit) -> str | None:
    is_named = any(it.factors or it.reading.get("condition") for it in fit.trials)
    return " and ".join(fit.roster.factors.names) if is_named else None


def ranked_contrasts(fit: Fit) -> pd.DataFrame:
    """The contrasts, each turned to be positive, with the clear ones first, in the order of their quantities' clearest.

    `strength` is above 1 where the adjusted interval leaves out 0, in a quantity that the tasks determine.
    """
    table = fit.contrasts().dropna()
    turned = table.rename(columns={"condition": "minus", "minus": "condition"}).assign(difference=-table["difference"])
    for prefix in ("", "adjusted_"):
        turned[prefix + "lower"], turned[prefix + "upper"] = -table[prefix + "upper"], -table[prefix + "lower"]
    table = table.where(table["difference"] >= 0, turned[table.columns], axis=0)
    is_open = fit.quantities.is_open[fit.quantities.names.get_indexer(table["quantity"])]
    strength = (table["difference"] / (table["difference"] - table["adjusted_lower"])).where(~is_open)
    table = table.assign(strength=strength.where(table["upper"] - table["lower"] > 1e-9).fillna(0))
    best = table.groupby("quantity")["strength"].transform("max")
    return table.iloc[np.lexsort((-table["difference"], -best, table["strength"] <= 1))]


def clear_contrasts(fit: Fit) -> pd.DataFrame:
    return ranked_contrasts(fit).query("strength > 1") if has_contrasts(fit) else pd.DataFrame(columns=["quantity"])


def _contrasted(fit: Fit) -> list[str]:
    each = [" ".join(_described(fit, condition)) for condition in fit.conditions]
    tables = {condition: fit.summary(condition=condition) for condition in fit.conditions}
    if len(each) > 3 and all(_has_landmark(table) for table in tables.values()):
        each = []  # the sentences of the contrasts and the table say it more briefly
    each = each[:_MOST_CONDITIONS]
    if not has_contrasts(fit):
        return [
            " ".join(each),
            "A condition has one participant, so without pooling the conditions cannot be contrasted.",
        ]
    table, leading = ranked_contrasts(fit), clear_contrasts(fit).drop_duplicates("quantity")
    n_contrasts, sentences = np.count_nonzero(table["upper"] - table["lower"] > 1e-9), []
    allowing = f", allowing for all {n_contrasts:,} contrasts" if n_contrasts > 1 else ""
    between = f"by {column}" if (column := condition_column(fit)) else "between the conditions"
    for at, (_, row) in enumerate(leading.head(_MOST_CONTRASTS).iterrows()):
        words, comparison = _compared(fit, row, tables, ", adjusted likewise" if at else allowing)
        sentences.append(f"{_capital(words)} {'also differs' if at else f'differs {between}'}: {comparison}")
    if len(leading) > _MOST_CONTRASTS:
        sentences.append(f"The table of contrasts has {len(leading) - _MOST_CONTRASTS} more that clearly differ.")
    missing = _missing(fit, tables)
    if missing and not sentences:
        return [" ".join([f"The peaks or boundaries themselves differ {between}.", *(each or missing)])]
    sentences[1:1] = missing
    if not sentences:
        sentences = [f"Nothing that was estimated clearly differs {between}{allowing}."]
        if len(places := table[[fit.quantities[name].kind in _PLACES for name in table["quantity"]]]):
            words, comparison = _compared(fit, places.loc[places["strength"].idxmax()], tables, ", adjusted")
            sentences[0] += f" As for {words}, {comparison}"
    return [sentences[0], " ".join(sentences[1:]), " ".join(each)]


def _compared(fit: Fit, row: pd.Series, tables: dict[str, pd.DataFrame], allowing: str) -> tuple[str, str]:
    """What a contrast is of, and its values."""
    name, (size, lower, upper) = row["quantity"], _difference(fit, row)
    shown = list(tables) if len(tables) <= _MOST_CONDITIONS else [row["minus"], row["condition"]]
    rows = {it: tables[it].loc[name] for it in shown}
    rows = {it: own for it, own in rows.items() if own["set_by"] != "doubtful" and not np.isnan(own["median"])}
    width = max((width_of(own["lower"], own["upper"]) for own in rows.values()), default=0)
    values = [f"{number(own['median'], width)}{_unit(fit, name)} in “{it}”" for it, own in rows.items()]
    words = fit.quantities[name].words
    if fit.quantities[name].kind == "mean" and perception.has_estimates(fit):
        words += f" of the distribution{perception.proviso(fit)}"
    if fit.quantities[name].kind in _PLACES and len(features := fit.setup.space.features) == 1:
        words += f" in {features[0]}"
    difference = f"“{row['condition']}” minus “{row['minus']}” is {size} (95% interval {lower} to {upper}{allowing})."
    return words, f"it is {and_list(values)}. {difference}" if values else difference


def _missing(fit: Fit, tables: dict[str, pd.DataFrame]) -> list[str]:
    """Of landmarks that one condition surely has and another surely lacks."""
    sentences = []
    for landmark, at in fit.quantities.landmarks.items():
        rows = {f"“{condition}”": table.iloc[at] for condition, table in tables.items()}
        present = [name for name, row in rows.items() if row["set_by"] == "data"]
        absent = [name for name, row in rows.items() if row["probability"] < 0.1]
        if present and absent:
            sentences.append(f"{_capital(_label(landmark))} is found in {_few(present)}, but not in {_few(absent)}.")
    return sentences[:_MOST_CONTRASTS]


def _described(fit: Fit, condition: str | None) -> list[str]:
    """Sentences on one condition's population, with what is found before what is not."""
    table, quantities = fit.summary(condition=condition), fit.quantities
    whose = (
        "the average person's"
        if fit.is_apart
        else "the typical person's"
        if fit.population is not None
        else "this person's"
    )
    whose = f"in “{condition}”, {whose}" if condition else whose
    boundaries = [
        sentence
        for measure in sorted(quantities.boundaries, key=lambda it: _vagueness(it, table))
        for sentence in (_crossings(measure, table) if isinstance(measure, Crossings) else _planes(measure, table))
    ]
    found = _thresholds(fit, table) + boundaries[:_MOST_LANDMARKS]
    found += [sentence for measure in quantities.peaks.values() for sentence in _peaks(fit, measure, table)]
    place = 0 if perception.is_confounded(fit) else len(found)  # the bias leads where the distribution cannot
    found[place:place] = perception.bias(fit, condition)
    if perception.has_estimates(fit) and "mean" in table.index and table.loc["mean", "set_by"] == "data":
        kind = "mean direction" if fit.setup.space.circular else "mean"
        found.append(f"distribution{perception.proviso(fit)} has a {kind} of {_estimate(table.loc['mean'])}.")
    noises = table[[quantities[name].kind == "noise_sd" for name in table.index]].query("set_by == 'data'")
    if len(noises):
        values = [
            _estimate(row) + (f" for {str(name)[9:-1]}" if "[" in str(name) else "") for name, row in noises.iterrows()
        ]
        has_place = perception.has_estimates(fit) or (table["set_by"][table["probability"].notna()] == "data").any()
        logs = f", in natural logs for {and_list(fit.setup.space.log_scale)}" if fit.setup.space.log_scale else ""
        found.insert(
            len(found) if has_place else 0,
            f"{'sensory' if perception.has_estimates(fit) else 'believed'} noise has an SD of {_few(values)}{logs}.",
        )
    sentences = [_capital(f"{'their' if at else whose} {sentence}") for at, sentence in enumerate(found)]
    if len(boundaries) > _MOST_LANDMARKS:
        sentences.insert(_MOST_LANDMARKS, "The table of estimates has the other boundaries.")
    opening = f"In “{condition}”, these" if condition else "These"
    if quantities.boundaries and not boundaries and not (quantities.peaks and found):
        sentences.append(f"{opening} choices {_no_boundary(fit, table)}")
    elif quantities.peaks and not any(_peaks(fit, measure, table) for measure in quantities.peaks.values()):
        sentences.append(f"{opening} choices do not locate a peak of the distribution.")
    elif condition is None:
        sentences += [sentence for name in quantities.peaks for sentence in _possible_peaks(fit, name)]
    if not sentences:
        is_ratio = "mean" in quantities.reasons
        said = "determine only the ratio of the distributions" if is_ratio else "were fitted with known distributions"
        sentences.append(f"{opening} choices {said}, so there is no peak or boundary to report.")
    return sentences


def _vagueness(measure: Crossings | Planes, table: pd.DataFrame) -> float:
    """The width of the first interval, by which the clearest noise level is told first."""
    rows = table.loc[[it.name for it in measure.quantities[:1]]]
    return float(np.nan_to_num((rows["upper"] - rows["lower"]).min(), nan=np.inf))


def _thresholds(fit: Fit, table: pd.DataFrame) -> list[str]:
    sentences, space = [], fit.setup.space
    for measure in fit.quantities.thresholds:
        for pairing, pse, threshold in zip(
            measure.pairings, measure.quantities[::2], measure.quantities[1::2], strict=True
        ):
            if table.loc[[pse.name, threshold.name], "median"].isna().any():
                continue
            standard = space.to_user(np.array([pairing.standard]))[0]
            varied, other = ("second", "first") if pairing.varied else ("first", "second")
            sentences.append(
                f"{threshold.words.removeprefix('the ')} is {_estimate(table.loc[threshold.name])}"
                f"{' in the natural log' if space.log_scale else ''}, and a {other} stimulus of "
                f"{number(standard)} seems equal to a {varied} of {_estimate(table.loc[pse.name])}."
            )
    return sentences[:_MOST_LANDMARKS]


def _no_boundary(fit: Fit, table: pd.DataFrame) -> str:
    measure = fit.quantities.boundaries[0]
    chance = table["probability"][[it.name for each in fit.quantities.boundaries for it in each.quantities]].max()
    possible = f" The probability that there is one is {chance:.2f}." if chance >= 0.1 else ""
    if isinstance(measure, Planes):
        return f"show no straight boundary, so they give it no direction. The figure shows any curved one.{possible}"
    accuracy = " Responses that rise from chance, as accuracy does, have none." if len(measure.names) == 2 else ""
    return (
        "do not establish a boundary, which needs one response to be clearly favoured in part of the tested range, "
        f"and another elsewhere.{possible}{accuracy}"
    )


def _crossings(measure: Crossings, table: pd.DataFrame) -> list[str]:
    parts = []
    for quantity, (below, above) in zip(measure.quantities[::2], measure.sides, strict=True):
        if (row := table.loc[quantity.name])["set_by"] != "doubtful":
            parts.append(f"from “{measure.names[below]}” to “{measure.names[above]}” at {_estimate(row)}")
    level = f", at noise level {measure.level}" if measure.level else ""
    rising = f"as {measure.space.features[0]} rises{level}"
    return [f"likelier response changes {_few(parts, _MOST_LANDMARKS)}, {rising}."] if parts else []


def _planes(measure: Planes, table: pd.DataFrame) -> list[str]:
    sentences, features = [], measure.space.features
    for at, sides in enumerate(measure.sides):
        size = len(measure.quantities) // len(measure.sides)
        rows = table.loc[[it.name for it in measure.quantities[at * size : (at + 1) * size]]]
        *directions, position, _ = (row for _, row in rows.iterrows())
        if position["set_by"] == "doubtful" or np.isnan(rows["median"]).any():
            continue
        angles = np.radians([row["median"] for row in directions])
        normal = np.cos(angles) if len(features) > 2 else np.append(np.cos(angles), np.sin(angles))
        point = measure.space.to_user(position["median"] * normal / np.linalg.norm(normal))
        spans = np.ptp(measure.space.bounds, axis=1)
        through = and_list(
            [f"{name} = {number(it, span / 3)}" for name, it, span in zip(features, point, spans, strict=True)]
        )
        if len(features) == 2:
            facing = f"{_estimate(directions[0], '°')} from the {features[0]} axis towards the {features[1]} axis"
        else:
            facing = and_list(
                [f"{_estimate(row, '°')} from {name}" for row, name in zip(directions, features, strict=True)]
            )
        first, second = (measure.names[side] for side in sides)
        level = f" at noise level {measure.level}" if measure.level else ""
        if len(measure.names) == 2:
            subject = f"boundary{level} passes through {through}, and the direction across it"
        else:  # the plane's point nearest to the middle may lie in a third response's region
            subject = f"direction across the boundary{level}"
        sentences.append(f"{subject} from “{second}” to “{first}” is {facing}, with each feature scaled by its range.")
    return sentences


def _peaks(fit: Fit, measure: Peaks, table: pd.DataFrame) -> list[str]:
    features, places = measure.space.features, []
    rows = table.loc[[it.name for it in measure.quantities if it.kind == "peak"]]
    for start in range(0, len(rows), len(features)):
        own = rows.iloc[start : start + len(features)]
        if own["set_by"].isin(["data", "both"]).any():
            parts = [
                f"an undetermined {name}" if row["set_by"] == "prior" else f"{name} = {_estimate(row, edges=bounds)}"
                for name, bounds, (_, row) in zip(features, fit.bounds, own.iterrows(), strict=True)
            ]
            places.append(f"at {and_list(parts)}")
    subject = f"distribution of “{measure.name}”" if len(fit.distributions) > 1 else "distribution"
    if len(places) > _MOST_LANDMARKS:
        places[_MOST_LANDMARKS:] = [f"at {len(places) - _MOST_LANDMARKS} more places"]
    return [f"{subject}{perception.proviso(fit)} peaks {', and '.join(places)}."] if places else []


def _possible_peaks(fit: Fit, name: str) -> list[str]:
    sentences = []
    for _, rows in fit.peaks(name).groupby("peak"):
        if 0.25 <= (probability := rows["probability"].iloc[0]) < (LIKELY if fit.is_apart else SURE):
            place = and_list([f"{row['feature']} = {_numbers(row)[0]}" for _, row in rows.iterrows()])
            sentences.append(f"There may be another peak near {place} (probability {probability:.2f}).")
    return sentences[:2]


def _has_landmark(table: pd.DataFrame) -> bool:
    return bool((table["probability"].notna() & (table["set_by"] != "doubtful")).any())


def _evidence(fit: Fit, comparison: pd.DataFrame) -> str:
    def verdict(model: str) -> str:
        excess, error = comparison.loc[model, ["excess", "excess_standard_error"]]
        return "better than" if excess > 2 * error else "worse than" if excess < -2 * error else "about as well as"

    has_numbers = any(task.is_estimation for task in fit.setup.tasks)
    pooled = " that pools people as it does" if fit.population is not None and not has_numbers else ""
    if fit.setup.is_blind:
        return f"On left-out trials the observer predicts {verdict('rbf GP')} a model-free Gaussian process{pooled}."
    sentence = (
        f"On left-out trials the observer predicts {verdict('rbf GP')} a model-free Gaussian process{pooled}, and "
        f"{verdict('flat observer')} it does with a flat distribution."
    )
    if verdict("flat observer") != "better than":
        sentence += " So these trials give little evidence on the distribution's shape."
    return sentence


def _numbers(row: pd.Series, unit: str = "") -> list[str]:
    return [number(row[name], width_of(row["lower"], row["upper"])) + unit for name in ("median", "lower", "upper")]


def _estimate(row: pd.Series, unit: str = "", edges: Sequence[float] | np.ndarray = ()) -> str:
    median, lower, upper = _numbers(row, unit)
    notes = "; this is the edge of the bounds, and it may lie beyond" if row["median"] in edges else ""
    if row["probability"] < 0.95:
        notes += f"; it exists with probability {row['probability']:.2f}"
    return f"{median} (90% interval {lower} to {upper}{notes})"


def _difference(fit: Fit, row: pd.Series) -> list[str]:
    ends = {"median": row["difference"], "lower": row["adjusted_lower"], "upper": row["adjusted_upper"]}
    return _numbers(pd.Series(ends), _unit(fit, row["quantity"]))


def _unit(fit: Fit, name: object) -> str:
    return "°" if fit.quantities[name].kind == "boundary_direction" else ""


def _label(name: object) -> str:
    stem, bracket, where = str(name).partition("[")
    return stem.replace("_", " ") + (f" ({where[:-1]})" if bracket else "")


def _few(parts: list[str], most: int = _MOST_CONDITIONS) -> str:
    return and_list(parts if len(parts) <= most else [*parts[:most], f"{len(parts) - most} more"])


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
