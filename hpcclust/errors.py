"""The exceptions that hpcclust raises on purpose."""


class InputError(ValueError):
    """Data, a path or a setting cannot be used. The message names the cause."""

    STATUS = 2  # that the command line exits with


class OutputError(OSError):
    """A file could not be written whole. Whatever was at its path before is untouched."""


class Stopped(SystemExit):
    """A signal stopped a checkpointed fit, and its state is saved. Uncaught, it exits with status 75."""

    STATUS = 75  # EX_TEMPFAIL in sysexits.h

    def __init__(self, message: str = "stopped") -> None:
        super().__init__(message)
        self.code = self.STATUS
