"""Expected failures, and the warning for what is doubtful but usable."""

import warnings


class TopologyError(Exception):
    """Bad usage or input. Every expected failure is this or a subclass."""


class MissingFigureError(TopologyError):
    """A result needs a figure that is unknown. The message names the assumption that supplies it."""


class IncompleteError(TopologyError):
    """The driver, a GPU or a rank did not answer."""


class TopologyWarning(UserWarning):
    """The result is usable, but something about it deserves a look."""


def warn(message: str) -> None:
    warnings.warn(message, TopologyWarning, stacklevel=2)
