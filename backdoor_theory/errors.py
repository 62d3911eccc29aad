"""The two ways in which a call fails."""

MAX_VALUES = 200_000_000


class InputError(ValueError):
    """An argument or a file is not valid. The message names it and the cause."""


class ConvergenceError(ArithmeticError):
    """A solve or a fit did not reach its tolerance. The message names the point."""


def check_size(rows: int, features: int, stage: str = "") -> None:
    """Refuse to build a dense matrix that would outgrow an ordinary computer. `stage` says what would make it."""
    if rows * features > MAX_VALUES:
        raise InputError(
            f"{rows:,} rows of {features:,} features{stage} are past the limit of {MAX_VALUES:,} values. "
            "Use a random sample of the rows, or fewer columns."
        )
