"""Decides which spellings of a name mean the same thing. Class labels and categories share these rules."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation

TRUTH = {"true": "1", "false": "0"}
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(\.0+)?")
FEW_ROWS = 4  # So few rows are taken for a slip, and not for a class.
STRAY_SHARE = 0.1  # So is a spelling that is this rare beside the usual one.


def fold(name: object) -> str:
    """A name without letter case, stray spaces and differences of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def listing(names: Sequence[object], most: int = 12) -> str:
    """The first few names in quotes, and how many more there are."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def meaning(spelling: str) -> Decimal | str:
    """The number that `spelling` stands for, or else its folded text."""
    text = fold(spelling)
    try:
        number = Decimal(TRUTH.get(text, text).replace("−", "-"))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def tidy(spelling: str) -> str:
    """`spelling` without the differences that never separate two classes: spaces, 1 or 1.0, and TRUE or True."""
    text = " ".join(unicodedata.normalize("NFC", spelling).split())
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else TRUTH.get(text.lower(), text)


def usual_spellings(counts: Mapping[str, int], join_all: bool = False) -> dict[str, str]:
    """The spelling that stands for each one. A stray spelling joins the most common one of the same meaning."""
    totals: Counter[str] = Counter()
    written = {}
    for spelling in sorted(counts, key=counts.__getitem__):
        totals[tidy(spelling)] += counts[spelling]
        written[tidy(spelling)] = spelling
    rivals = defaultdict(list)
    for form, _ in totals.most_common():
        rivals[meaning(form)].append(form)
    usual = {}
    for main, *others in rivals.values():
        most_strays = max(min(FEW_ROWS, totals[main] / 2), STRAY_SHARE * totals[main])
        for form in [main, *others]:
            usual[form] = written[main if join_all or totals[form] <= most_strays else form]
    return {spelling: usual[tidy(spelling)] for spelling in counts}


def missing_marks(counts: Mapping[str, int]) -> set[str]:
    """The labels that mark a missing one. Among words, a mark such as NA is a class if enough rows have it."""
    marks = {spelling for spelling in counts if fold(spelling) in MISSING}
    if all(isinstance(meaning(spelling), Decimal) for spelling in counts.keys() - marks):
        return marks
    return {mark for mark in marks if not mark.strip() or counts[mark] <= FEW_ROWS}
