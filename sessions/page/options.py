"""Where the page is served. The command opens its socket, so that a mistake shows at once."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from . import PageSettings

PORT = 7580


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PageOptions:
    page_port: Annotated[int | None, Parameter(help=f"The page's port. By default, {PORT}.")] = None
    page_host: Annotated[
        str, Parameter(help="The name or address at which browsers reach the page.")
    ] = "127.0.0.1"
    page_certificate: Annotated[
        Path | None, Parameter(help="A PEM file, which a host beyond loopback needs.")
    ] = None
    page_key: Annotated[
        Path | None, Parameter(help="The certificate's key, if it is in a file of its own.")
    ] = None


def page_if(asked: bool, options: PageOptions | None) -> PageSettings | None:
    """Any of the page's options asks for it too."""
    return open_page(options) if asked or options else None


def open_page(options: PageOptions | None = None) -> PageSettings:
    """Listens, and prints the link. Browsers that come early wait for the server."""
    from ..cli.exits import say
    from .tokens import own_token

    options = options or PageOptions()
    certificate = str(options.page_certificate or "")
    key = str(options.page_key or certificate)
    listener = _listen(options, certificate, key)
    host = f"[{options.page_host}]" if ":" in options.page_host else options.page_host
    address = f"http{'s' * bool(certificate)}://{host}:{listener.getsockname()[1]}/"
    say(f"The page is at {address}#token={own_token()}")
    return PageSettings(
        socket=listener.detach(), host=options.page_host, certificate=certificate, key=key
    )


def _listen(options: PageOptions, certificate: str, key: str) -> socket.socket:
    import ssl

    from ...devices import StrettoError

    host, port = options.page_host, PORT if options.page_port is None else options.page_port
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, lambda: "")
        except OSError as error:
            raise StrettoError(
                f"{certificate} and its key cannot be used ({error.strerror}). Both must be PEM, "
                "and the key must have no password."
            ) from None
    try:
        family, *_, place = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        address = ipaddress.ip_address(place[0])
        if not (address.is_loopback or certificate):
            raise StrettoError(
                f"Beyond this computer the page needs TLS. Give --page-certificate for {host}, "
                f"or leave out --page-host and use a tunnel: ssh -L {port}:127.0.0.1:{port} HOST"
            )
        if address.is_unspecified:
            raise StrettoError(f"--page-host takes the name that browsers will use, not {host}.")
        try:
            return socket.create_server((str(address), port), family=family)
        except OSError as error:
            if options.page_port is not None or error.errno != errno.EADDRINUSE:
                raise
            return socket.create_server((str(address), 0), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        raise StrettoError(f"The page cannot be served at {host}, port {port}: {error}") from None
