"""The errors and warnings that cvxmetric raises."""

import inspect
import os
import warnings

__all__ = [
    "CvxmetricWarning",
    "DataWarning",
    "InfeasibleError",
    "InputError",
    "TooLargeError",
    "UnboundedError",
    "UnprovenWarning",
]


class InputError(ValueError):
    """Input that cannot be used. The message says what was found, where, and what to do."""


class UnboundedError(InputError):
    """The objective can be improved without limit."""


class InfeasibleError(InputError):
    """No metric satisfies the constraints."""


class TooLargeError(InputError):
    """The work would not fit in memory, and was refused before it began."""


class CvxmetricWarning(UserWarning):
    """Base class of the package's warnings."""


class DataWarning(CvxmetricWarning):
    """The data can be used, but may not say what was meant."""


class UnprovenWarning(CvxmetricWarning):
    """A fit ended without a proof that it is optimal."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the first caller outside the package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
