"""The page's tokens. The keyring holds their hashes, so they are listed and revoked like keys."""

import hashlib
import secrets
from typing import Literal

from ...devices import StrettoError
from ..remote.keyring import Grant, Keyring
from ..system import leave_secret

OWN = "page"
"""The name under which the user's own token is allowed."""
_PREFIX = "token:"


def grant_of(token: str) -> Grant | None:
    return Keyring().find(_key(token))


def issue(name: str, role: Literal["watch", "control"]) -> str:
    keyring, token = Keyring(), secrets.token_urlsafe(32)
    if name in {grant.name for grant in keyring.grants()}:
        raise StrettoError(f"The name {name!r} is in use. Choose another, or revoke that one.")
    keyring.allow(name, _key(token), role)
    return token


def own_token() -> str:
    """The same until it is revoked, so that an open page comes back after a restart."""
    keyring = Keyring()
    file = keyring.folder / "page.token"
    if not (file.exists() and grant_of(token := file.read_text())):
        if OWN in {grant.name for grant in keyring.grants()}:
            keyring.revoke(OWN)
        token = issue(OWN, "control")
        leave_secret(file, token, replace=True)
    return token


def shares() -> list[str]:
    """The names of the tokens that only watch."""
    grants = Keyring().grants()
    return [each.name for each in grants if each.key.startswith(_PREFIX) and each.role == "watch"]


def unshare(name: str) -> None:
    if name not in shares():
        raise StrettoError(f"No link is shared under the name {name!r:.80}.")
    Keyring().revoke(name)


def _key(token: str) -> str:
    return _PREFIX + hashlib.sha256(token.encode()).hexdigest()
