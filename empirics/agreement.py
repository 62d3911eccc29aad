"""Whether trained models agree with a theory."""


class Agreement:
    """Theory against training, in standard errors."""
