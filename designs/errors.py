"""What can go wrong with a design."""


class NotEstimableError(ValueError):
    """A direction lies outside the span of the arms, or of any allocation of the size asked for."""


class CertificationError(RuntimeError):
    """The solver could not prove its answer to the accuracy asked for."""


class NumericalError(RuntimeError):
    """A numerical routine failed inside linbai. The fault is ours, and not in the input."""


class RankWarning(UserWarning):
    """The arms are so nearly dependent that their rank is in doubt."""
