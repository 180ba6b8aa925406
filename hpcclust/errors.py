"""The exceptions that hpcclust raises on purpose."""


class InputError(ValueError):
    """Data, a path or a setting cannot be used. The message names the cause."""


class OutputError(OSError):
    """A file could not be written whole. Whatever was at its path before is untouched."""
