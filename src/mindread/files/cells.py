"""What the text of one cell means: a label, a number, or nothing."""

import difflib
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

MISSING = frozenset({"", "n/a", "na", "nan", "null", "#n/a", "<na>", "#null!", "undefined"})
NO_VALUE = MISSING | {"none", "[]", ".", "-", "--", "–", "—", "?"}
"""These are missing too where a number or a response belongs. As the name of a condition, "none" is a name."""

_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}|(-?(?:0|[1-9]\d*))\.0+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_NUMERALS = {**_INVISIBLE, **str.maketrans("−＋－．，０１２３４５６７８９", "-+-.,0123456789")}


def tidy(text: str) -> str:
    """A label without stray spaces, and 1 for 1.0. Leading zeros stay, since 007 is an ID."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] or whole[2] if whole else text


def key(text: object) -> str:
    """What two spellings of one name or label have in common."""
    text = str(text)
    if text.isascii() and text.isidentifier():  # most names, which makes wide tables quick
        return text.lower()
    return tidy(unicodedata.normalize("NFKC", unescape(text.strip()))).replace("−", "-").casefold()


def value_key(text: object) -> str | float:
    """As `key`, for comparing with a value that the user typed, where 0.5 is also 0.50."""
    name = key(text)
    value = number(name)
    return name if value is None or abs(value) >= 2**53 else value


def has_leading_zero(text: str) -> bool:
    return re.match(r"\s*0\d", text) is not None


def is_missing(text: str, spellings: frozenset[str] = MISSING) -> bool:
    return not text[-1:].isdigit() and (text == "NaT" or tidy(text).casefold() in spellings)  # Nat is a name


def number(text: str) -> float | None:
    """The finite number written with a decimal point or comma, or None."""
    text = text.translate(_NUMERALS).strip()
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def may_be_thousands(text: str) -> bool:
    """Whether this is like 1,234 or 1.234, which is one thing in Britain and another in Germany."""
    return _THOUSANDS.fullmatch(text.translate(_NUMERALS).strip()) is not None


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that these cells show beyond doubt."""
    marks: set[str] = set()
    for text in texts:
        for mark in ".,":
            if mark in text and mark not in marks and number(text) is not None and not may_be_thousands(text):
                marks.add(mark)
    return marks


def doubtful_thousands(texts: Collection[str], file_marks: Collection[str], usual_mark: str) -> str | None:
    """A cell like 1.250 whose mark is not shown to be decimal by its column, whose texts these are, or by its file."""
    trusted = decimal_marks(texts)
    if not trusted:
        doubts = [text.translate(_NUMERALS).strip() for text in texts if may_be_thousands(text)]
        largest = max((abs(number(text) or 0) for text in texts if not set(text) & set(".,．，")), default=0)
        trusted = set(file_marks) if len(file_marks) == 1 else {usual_mark} if largest < 100 else set()
        if largest >= 10 and any(text.endswith("0") for text in doubts):
            trusted = set()  # what writes 750 without decimals does not write 2.000 for 2
    doubtful = {".": ",，", ",": ".．"}.get("".join(trusted), ",，.．")
    return next((text for mark in doubtful for text in texts if mark in text and may_be_thousands(text)), None)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, or that would be read back as missing."""
    return f"'{text}" if _needs_escape(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_escape(text) else text


def _needs_escape(text: str) -> bool:
    bare = text.lstrip("'").strip()
    return bool(bare) and ((bare[0] in "=+-@" and number(bare) is None) or is_missing(bare))


def quoted(text: object) -> str:
    """Users' text as it stands in a message: in quotes, short, and on one line."""
    text = str(text)
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False)


def listed(texts: Iterable[object], most: int = 12) -> str:
    names = list(texts)
    return ", ".join(map(quoted, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, to add to a message, or nothing if none is near."""
    spellings = {key(choice)[:100]: choice for choice in choices}
    nearest = difflib.get_close_matches(key(name)[:100], spellings, n=1)
    return f" Did you mean {quoted(spellings[nearest[0]])}?" if nearest else ""


def and_list(items: Sequence[str]) -> str:
    """As in a sentence: a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
