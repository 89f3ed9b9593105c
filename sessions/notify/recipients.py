"""The table [notify]: who is told, and how a message gets to them."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from ..loading.rig_tables import RigTables

PATIENCE = 10.0
"""Seconds for one try."""


class Message(NamedTuple):
    kind: str
    text: str
    run: str = ""


class Recipients(NamedTuple):
    rig: str
    command: list[str]
    webhook: str
    after: float
    """Seconds for which a pause or a question may wait untold."""
    completed: bool
    """Whether a session that ends well is told too."""

    def ways(self) -> dict[str, Callable[[Message], str]]:
        """By a name that holds no secret. Each tries once, and returns why it has failed."""
        ways: dict[str, Callable[[Message], str]] = {}
        if self.command:
            ways[f"the command {Path(self.command[0]).name}"] = self._run
        if self.webhook:
            ways[f"the webhook at {urlsplit(self.webhook).hostname}"] = self._post
        return ways

    def _content(self, message: Message) -> dict[str, str]:
        computer = socket.gethostname()
        text = f"Stretto on {computer}: {message.text}" + f"\nRun: {message.run}" * bool(
            message.run
        )
        return message._asdict() | {"text": harmless(text), "computer": computer, "rig": self.rig}

    def _run(self, message: Message) -> str:
        try:
            done = subprocess.run(
                self.command,
                input=f"{self._content(message)['text']}\n".encode(),
                env=os.environ | {"STRETTO_KIND": message.kind, "STRETTO_RUN": message.run},
                cwd=Path(self.rig).parent,
                stdout=subprocess.DEVNULL,
                timeout=PATIENCE,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"it had not ended after {PATIENCE:g} s"
        except OSError as error:
            return str(error.strerror)
        return f"it ended with status {done.returncode}" * bool(done.returncode)

    def _post(self, message: Message) -> str:
        from http.client import HTTPException
        from urllib import request

        class Unmoved(request.HTTPRedirectHandler):
            def redirect_request(self, *_: Any, **__: Any) -> None:
                """It would be followed without the message, and pass for a delivery."""

        body = json.dumps(self._content(message)).encode()
        post = request.Request(self.webhook, body, {"Content-Type": "application/json"})
        try:
            request.build_opener(Unmoved).open(post, timeout=PATIENCE).close()
        except (OSError, HTTPException) as error:
            return str(error)
        return ""


def harmless(text: str) -> str:
    """No line but the first begins with another's text: `mail` obeys one that begins with ~."""
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return "\n  ".join(lines)


class _Table:
    def __init__(
        self,
        command: list[str] | None = None,
        webhook: str = "",
        after: str = "5 min",
        completed: bool = False,
    ) -> None:
        from ...devices import StrettoError, magnitude

        self.command, self.webhook, self.after = command or [], webhook, magnitude(after, "s")
        self.completed = completed
        if not (command or webhook):
            raise StrettoError(
                'needs a command = ["program", "argument"] or a webhook = "https://"'
            )
        if "\0" in "".join(self.command):
            raise StrettoError("the command holds a null character")
        if webhook and not _is_address(webhook):
            raise StrettoError(
                "the webhook must be an http:// or https:// address, with no user, space or accent"
            )
        if self.after < 0:
            raise StrettoError(f"{after!r} is a negative time")


def recipients_of(file: "RigTables") -> Recipients | None:
    """Checks the table, so that a slip does not wait for the night on which it matters."""
    from ...devices import StrettoError

    if file.notify is None:
        return None
    with file.about("[notify] "):
        table, rig = file.build(_Table, file.notify, ()), file.path.absolute()
        if command := table.command:
            name = os.path.expanduser(str(command[0]))  # noqa: PTH111 (Path's can raise)
            if not (program := shutil.which(str(rig.parent / name)) or shutil.which(name)):
                if os.name == "posix" and os.path.isfile(rig.parent / name):  # noqa: PTH113
                    raise StrettoError(f"{name!r} is not executable: allow that with chmod +x")
                raise StrettoError(
                    f"cannot run {command[0]!r}, which is no program beside the rig file or on "
                    "the PATH. No shell is used, so give each argument as an item of its own"
                )
            command = [str(Path(program).absolute()), *command[1:]]
    return Recipients(str(rig), command, table.webhook, table.after, table.completed)


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna")  # which refuses a doubled dot, as sockets do
        whole = parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except ValueError:
        return False
    return whole and "@" not in parts.netloc and all("!" <= c <= "~" for c in text)
