"""`stretto token` and its options."""

from typing import Literal


def token(name: str, /, *, role: Literal["watch", "control"] = "watch") -> None:
    """Make a token for the live page. `stretto keys` lists and revokes it.

    Parameters
    ----------
    name
        Whom it is for, as the journal will name them.
    role
        Whether it may only watch, or also control.
    """
    from ...page.tokens import issue
    from ..exits import say

    say(f"Add this to the page's address. It is shown only now:\n#token={issue(name, role)}")
