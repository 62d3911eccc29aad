"""The verdicts, and the words that show them."""

from enum import StrEnum


class Verdict(StrEnum):
    """How far a statement has been settled."""

    PROVED = "proved"  #: It has an exact certificate.
    PROVED_GIVEN = "proved_given"  #: Its algebra has exact certificates, and its other steps are named and assumed.
    REFUTED = "refuted"  #: It fails at an exact point of the domain.
    NUMERICAL = "numerical"  #: The evidence is in floating point, so it is no proof either way.
    UNDECIDED = "undecided"  #: Nothing was established.


WORDS = {
    Verdict.PROVED: "proved",
    Verdict.PROVED_GIVEN: "proved, given the assumed steps",
    Verdict.REFUTED: "refuted",
    Verdict.NUMERICAL: "numerical evidence only",
    Verdict.UNDECIDED: "undecided",
}
