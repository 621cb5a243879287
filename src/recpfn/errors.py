"""What recpfn raises and warns about when the input is at fault."""


class DataError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the remedy."""


class DataWarning(UserWarning):
    """The input was used, but not all of it, or not in the way the caller may expect."""
