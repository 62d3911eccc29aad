"""The two ways in which a call fails, and the limits on its input."""

MAX_VALUES = 200_000_000
LARGEST_FEATURE = 1e15  # Sums of the squares of such values still fit in single precision.


class InputError(ValueError):
    """An argument or a file is not valid. The message names it and the cause."""


class ConvergenceError(ArithmeticError):
    """A solve or a fit did not reach its tolerance. The message names the point."""


def check_size(rows: int, features: int, stage: str = "") -> None:
    """Refuse to build a dense matrix that would outgrow an ordinary computer. `stage` says what would make it."""
    check_count(rows * features, f"{rows:,} rows of {features:,} features{stage}")


def check_count(values: int, subject: str = "Its contents") -> None:
    if values > MAX_VALUES:
        advice = "Use a random sample of the rows, or fewer columns."
        raise InputError(f"{subject} are past the limit of {MAX_VALUES:,} values. {advice}")
