"""The two ways in which karush declines to do something."""


class InputError(ValueError):
    """Bad input. The message names the argument, or the row and column, and the cause."""


class NotApplicable(InputError):
    """This method cannot take this problem. A comparison shows it as skipped, with the reason."""
