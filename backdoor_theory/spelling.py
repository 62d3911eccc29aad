"""Decides which spellings of a name mean the same thing. Class labels and categories share these rules."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from statistics import median

TRUTH = {"true": "1", "false": "0"}
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "."}
WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(\.0+)?")
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
FEW_ROWS = 4  # A spelling in so few rows is taken for a typing error, and not for a class.
STRAY_SHARE = 0.1  # So is a spelling that is this rare beside the usual one.


def fold(name: object) -> str:
    """A name without letter case, stray spaces and differences of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).translate(INVISIBLE).casefold().split())


def listing(names: Sequence[object], most: int = 12) -> str:
    """The first few names in quotes, and how many more there are."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def meaning(spelling: str) -> Decimal | str:
    """The number that `spelling` stands for, or else its folded text without a final full stop."""
    text = fold(spelling).removesuffix(".")
    try:
        number = Decimal(TRUTH.get(text, text).replace("−", "-"))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def tidy(spelling: str) -> str:
    """`spelling` without the differences that never separate two classes: spaces, 1 or 1.0, and TRUE or True."""
    text = " ".join(unicodedata.normalize("NFC", spelling).translate(INVISIBLE).split())
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else TRUTH.get(text.lower(), text)


def usual_spellings(counts: Mapping[str, int], spellings: str | None = None) -> dict[str, str]:
    """The spelling that stands for each one. A stray spelling joins the most common one of the same meaning.

    If `spellings` is "same", every one joins it, and if "distinct", none does.
    """
    totals: Counter[str] = Counter()
    written = {}
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling)):
        totals[tidy(spelling)] += counts[spelling]
        written[tidy(spelling)] = spelling
    rivals = defaultdict(list)
    for form, _ in totals.most_common():
        rivals[meaning(form)].append(form)
    usual = {}
    for main, *others in rivals.values():
        most_strays = max(min(FEW_ROWS, totals[main] / 2), STRAY_SHARE * totals[main])
        for form in [main, *others]:
            joins = spellings == "same" if spellings else totals[form] <= most_strays
            usual[form] = written[main if joins else form]
    return {spelling: usual[tidy(spelling)] for spelling in counts}


def missing_marks(counts: Mapping[str, int]) -> set[str]:
    """The labels that mark a missing one. A mark such as NA is a class only where it resembles the other classes."""
    marks = {spelling for spelling in counts if fold(spelling) in MISSING}
    others = counts.keys() - marks
    if not marks or all(isinstance(meaning(spelling), Decimal) for spelling in others):
        return marks
    among_codes = all(re.fullmatch("[A-Z]{2}", spelling.strip()) for spelling in others)
    too_few = (
        FEW_ROWS if among_codes or len(others) == 1 else max(FEW_ROWS, median(map(counts.__getitem__, others)) / 2)
    )
    return {mark for mark in marks if not mark.strip() or counts[mark] <= too_few}
