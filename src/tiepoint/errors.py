"""Every error that tiepoint raises on purpose. A message names the thing, the cause and the way out."""


class Error(Exception):
    """The root of tiepoint's errors."""


class InputError(Error, ValueError):
    """The input is malformed, missing or beyond a stated limit."""


class EstimationError(Error):
    """The input is well formed but holds no answer."""
