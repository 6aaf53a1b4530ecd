"""What the package raises."""


class Error(Exception):
    """The base of the others."""


class InvalidInput(Error, ValueError):
    """Bad arguments, or input that is unreadable or past a limit."""


class Fault(Error, AssertionError):
    """A rule is broken."""


class Undecided(Error, AssertionError):
    """No fault was found, but none is ruled out."""


class CannotCapture(Error, RuntimeError):
    """The framework is missing, or its version does not fit."""
