"""The two ways in which a call fails."""


class InputError(ValueError):
    """An argument or a file is not valid. The message names it and the cause."""


class ConvergenceError(ArithmeticError):
    """A solve or a fit did not reach its tolerance. The message names the point."""
