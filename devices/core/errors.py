"""The errors that users are meant to read."""


class StrettoError(Exception):
    """A failure whose message says it all: the command line shows it without a traceback."""
