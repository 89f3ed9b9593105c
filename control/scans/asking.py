"""Turns one of SciPy's searches, which calls a function, into one that waits for measurements."""

import threading
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Unwinds a search whose answer nobody will read."""


async def search(
    run: Callable[[Callable[[Any], float]], T], measure: Callable[[Any], Awaitable[float | None]]
) -> T | None:
    """Returns `run(function)`, where `function` is answered by `measure`. None from that ends it.

    The search has a thread only for its stack: it and the caller take turns. So trio never waits
    for a thread, during which a dry run's clock would jump.
    """
    questions = SimpleQueue[tuple[str, Any]]()
    answers = SimpleQueue[float | None]()

    def function(place: Any) -> float:
        questions.put(("place", place))
        if (answer := answers.get()) is None:
            raise _Abandoned
        return answer

    def work() -> None:
        try:
            questions.put(("result", run(function)))
        except _Abandoned:
            pass
        except Exception as error:
            questions.put(("error", error))

    threading.Thread(target=work, name="search", daemon=True).start()
    try:
        while (question := questions.get())[0] == "place":
            if (answer := await measure(question[1])) is None:
                return None
            answers.put(answer)
    finally:
        answers.put(None)
    if question[0] == "error":
        raise question[1]
    return question[1]
