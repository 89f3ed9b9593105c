import pytest
from stretto.devices import AccessError, StrettoError
from stretto.sessions.cli.commands import app
from stretto.sessions.remote import Address, Keyring

KEY = "ab" * 32


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("lab-pc", ("lab-pc", 7557, "")),
        (" tcp://10.0.0.2:80/ ", ("10.0.0.2", 80, "")),
        (f"{KEY.upper()}@[::1]:9", ("::1", 9, KEY)),
    ],
)
def test_an_address_is_read_as_people_write_it(text, address):
    assert Address.parse(text) == address == Address.parse(str(Address(*address)))


@pytest.mark.parametrize("text", ["", "a:b", "a:99999", "me@lab", "http://lab", "a;b", "[::1"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(StrettoError, match="no server's address"):
        Address.parse(text)


def test_a_colleague_takes_one_command_on_each_side(tmp_path, monkeypatch, capsys):
    def keys(user, *args):
        monkeypatch.setattr("platformdirs.user_config_path", lambda _: tmp_path / user)
        app(["keys", *args], result_action="return_value")
        return capsys.readouterr().out

    key = keys("alice", "show").strip()
    address = Address.parse(keys("owner", "allow", "alice", key).split()[-1])
    assert address.key == keys("owner", "show").strip()
    assert keys("owner", "list").split() == ["alice", "watch", key]
    keys("owner", "allow", "alice", key, "--control")
    assert Keyring().find(key).role == "control"
    for name, other, told in (
        ("bob", key, "this key"),
        ("alice", KEY, "another"),
        ("../x", KEY, "name"),
    ):
        with pytest.raises(StrettoError, match=told):
            keys("owner", "allow", name, other)
    keys("owner", "revoke", "alice")
    assert Keyring().find(key) is None


def test_a_secret_that_others_can_read_is_not_used(tmp_path):
    assert Keyring(tmp_path / "keys").public == Keyring(tmp_path / "keys").public
    (tmp_path / "keys/secret").chmod(0o644)
    with pytest.raises(AccessError, match="chmod"):
        Keyring(tmp_path / "keys").allow("alice", KEY, "watch")
