import socket
import ssl

import pytest
import trio
from stretto.devices import StrettoError
from stretto.sessions.page.options import PageOptions, open_page
from stretto.sessions.page.process import serve_site
from stretto.sessions.page.shelf import Shelf
from stretto.sessions.page.site import Site
from stretto.sessions.page.tokens import grant_of, own_token
from stretto.sessions.remote.keyring import Keyring


def test_beyond_loopback_the_page_needs_tls():
    with pytest.raises(StrettoError, match=r"needs TLS.*ssh -L"):
        open_page(PageOptions(page_host="0.0.0.0"))


def test_a_port_that_is_taken_or_a_bad_certificate_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StrettoError, match=f"port {port}"):
            open_page(PageOptions(page_port=port))
    with pytest.raises(StrettoError, match=r"absent\.pem"):
        open_page(PageOptions(page_certificate=tmp_path / "absent.pem"))


def test_the_own_token_is_private_and_lasts_until_it_is_revoked():
    token = own_token()
    assert own_token() == token
    assert (Keyring().folder / "page.token").stat().st_mode & 0o077 == 0
    Keyring().revoke("page")
    assert grant_of(token) is None
    assert grant_of(own_token()).role == "control"


async def test_with_a_certificate_the_page_is_served_over_tls(tmp_path, nursery, capsys):
    authority, context = pytest.importorskip("trustme").CA(), ssl.create_default_context()
    authority.configure_trust(context)
    pem = tmp_path / "page.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    settings = open_page(PageOptions(page_port=0, page_certificate=pem))
    port = int(capsys.readouterr().out.partition("https://127.0.0.1:")[2].partition("/")[0])
    nursery.start_soon(serve_site, Site(Shelf()), settings)
    stream = await trio.open_ssl_over_tcp_stream("127.0.0.1", port, ssl_context=context)
    await stream.send_all(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
    answer = await stream.receive_some()
    assert answer.startswith(b"HTTP/1.1 200")
    assert b"content-security-policy: default-src 'none'" in answer
    await stream.transport_stream.aclose()
