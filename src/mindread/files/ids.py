"""What a column's name says about it: that it identifies people, or only counts rows."""

import re
from functools import lru_cache

from mindread.files.cells import key

_PERSON = (
    "participant|subject|subj|sub|sbj|patient|pat|pt|pp|ppt|person|individual|indiv|volunteer|respondent|proband|vp"
    "|child|infant|animal|worker|prolific"
)
_NUMBER = "id|ids|pid|uid|guid|identifier|identification|code|key|label|name|no|nr|num|number"
_COHORTS = "ptid|rid|eid|feid|iid|pid|sid|guid|pguid|naccid|oasisid|oasis3id|ccid|ursi|mrn|recordid|vpn|usubjid"
_RANKS = (
    "participantid",
    "participant",
    "subjectid",
    "subid",
    "subject",
    rf"(src|ndar|study|anon)?({_PERSON})({_NUMBER})|id({_PERSON})",
    _COHORTS,
    _PERSON,
    "id",
)
_RANKED = re.compile("|".join(f"(?P<rank_{rank}>{pattern})" for rank, pattern in enumerate(_RANKS)))
WORD_RANK = _RANKS.index(_PERSON)
"""A bare word such as "patient" may also head a column of yes and no."""
_COUNTER = re.compile(
    r"|unnamed\d*|x|x1|v1|\d|index|idx|order|n|no|nr|num|number|(row|line|trial|obs)(id|s|n|no|nr|num|number|index|names?)?"
)
_SESSION = re.compile(r"(session|ses|visit|timepoint|wave|event)(id|no|nr|num|number|name|code)?|viscode2?")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", key(name))


@lru_cache(2**16)
def id_rank(name: str) -> int | None:
    """How surely a column of this name identifies people, from 0, or None if the name does not say so."""
    match = _RANKED.fullmatch(_letters(name)) if len(name) < 40 else None
    return int(str(match.lastgroup).removeprefix("rank_")) if match else None


def is_id_name(name: str) -> bool:
    return id_rank(name) is not None


def is_counter_name(name: str) -> bool:
    """Whether programs give this name, or none, to a column that numbers the rows."""
    return _COUNTER.fullmatch(_letters(name)) is not None


def is_session_name(name: str) -> bool:
    return _SESSION.fullmatch(_letters(name)) is not None


def loosely(label: str) -> str:
    """What is left of an ID after the ways in which two tables usually differ: sub-007, S007 and 7 all give 7."""
    return re.sub(r"^(subject|subj|sub|s|p)?0*(?=\d)|^sub", "", _letters(label))
