"""`stretto keys`: who may reach this user's servers."""

from typing import Annotated

from cyclopts import App, Parameter

keys = App(name="keys", help="Let colleagues watch or control your servers.")


@keys.command
def show() -> None:
    """Print your public key, for the owner of a server to allow."""
    from ...remote import Keyring

    print(Keyring().public)


@keys.command
def allow(
    name: str, key: str, /, *, control: Annotated[bool, Parameter(negative=())] = False
) -> None:
    """Allow a colleague's key, and print the address for them to use.

    Parameters
    ----------
    name
        Their name in the journal.
    key
        What `stretto keys show` prints for them.
    control
        They may control the rig. Otherwise they may only watch.
    """
    import socket

    from ...remote import Address, Keyring

    keyring, role = Keyring(), "control" if control else "watch"
    keyring.allow(name, key, role)
    print(f"{name} may {role}; from another computer, only if you serve with --bind 0.0.0.0.")
    print("Send them this, with your --port if it is another:")
    print(f"  stretto shell --server {Address(socket.gethostname(), key=keyring.public)}")


@keys.command
def revoke(name: str, /) -> None:
    """Withdraw a key or a token. Its open connections end, and their work is made safe."""
    from ...remote import Keyring

    Keyring().revoke(name)
    print(f"{name} is revoked.")


@keys.command(name="list")
def list_() -> None:
    """List the keys and tokens that are allowed."""
    from ...remote import Keyring

    grants = Keyring().grants()
    for name, role, key in grants:
        print(f"{name:<20} {role:<8} {'a token' if key.startswith('token:') else key}")
    if not grants:
        print("Only you are allowed. `stretto keys allow` adds a colleague.")
