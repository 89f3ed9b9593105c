"""Turns whatever goes wrong with a file into one message that names it."""

import logging
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

from ...devices import StrettoError


class Refusal(Exception):
    """What is wrong with a file, worded to follow its name: "is empty"."""


_reading = ContextVar("reading", default=False)

# These libraries log what we report in our own words. The user's own calls to them still log.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addFilter(lambda _: not _reading.get())


@contextmanager
def reading(subject: object) -> Generator[None]:
    """Raises any failure inside as a StrettoError about `subject`."""
    token = _reading.set(True)
    try:
        yield
    except StrettoError:
        raise
    except Refusal as refusal:
        raise StrettoError(f"{subject} {refusal}") from None
    except Exception as error:  # Decoders raise every kind of exception on damaged input.
        if isinstance(error, OSError) and error.errno:
            raise StrettoError(f"{subject} cannot be read: {error.strerror}.") from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise StrettoError(f"{subject} is damaged or cut short ({cause}).") from error
    finally:
        _reading.reset(token)
