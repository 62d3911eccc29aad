"""The verdicts, and the words that show them."""

from enum import StrEnum


class Verdict(StrEnum):
    """How far a statement has been settled."""

    PROVED = "proved"  #: It has exact certificates, and rests on nothing that lacks one.
    PROVED_GIVEN = "proved_given"  #: Its own steps have exact certificates. It rests on named results that do not.
    ALGEBRA_CHECKED = "algebra_checked"  #: Its proof is analysis in the manual. Only the algebra has certificates.
    ARGUED = "argued"  #: Its proof is analysis in the manual. None of it has a certificate.
    CITED = "cited"  #: It is taken from the literature.
    REFUTED = "refuted"  #: It fails at an exact point, or within rigorous bounds on a solution.
    ARGUED_FALSE = "argued_false"  #: The manual gives a counterexample, by an argument that has no certificate.
    NUMERICAL = "numerical"  #: The evidence is in floating point, so it is no proof either way.
    UNDECIDED = "undecided"  #: Nothing was established.


#: The verdicts of the claims that another claim may use.
HOLDING = {Verdict.PROVED, Verdict.PROVED_GIVEN, Verdict.ALGEBRA_CHECKED, Verdict.ARGUED, Verdict.CITED}
FALSE = {Verdict.REFUTED, Verdict.ARGUED_FALSE}

WORDS = {
    Verdict.PROVED: "proved",
    Verdict.PROVED_GIVEN: "proved",  # the caller adds what is given
    Verdict.ALGEBRA_CHECKED: "argued in the manual, with only its algebra checked",
    Verdict.ARGUED: "argued in the manual, with nothing checked",
    Verdict.CITED: "cited, not proved",
    Verdict.REFUTED: "refuted",
    Verdict.ARGUED_FALSE: "false by an argument in the manual, which is not checked",
    Verdict.NUMERICAL: "numerical evidence only",
    Verdict.UNDECIDED: "undecided",
}
