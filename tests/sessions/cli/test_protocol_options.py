import inspect
import sys

import pytest
from stretto.devices import StrettoError
from stretto.sessions.cli.commands.run import run
from stretto.sessions.cli.options import parse_options
from stretto.sessions.loading.protocol_file import ProtocolFile
from stretto.sessions.page.options import PageOptions


def test_no_argument_of_a_protocol_is_hidden_by_an_option_of_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    options = [p for p in inspect.signature(run).parameters.values() if p.kind is p.KEYWORD_ONLY]
    for name in {p.name for p in options} - {"site"} | PageOptions.__dataclass_fields__.keys():
        (path := tmp_path / "assay.py").write_text(f"async def protocol(r, {name}=1): pass")
        with pytest.raises(StrettoError, match=f"rename `{name}`"):
            parse_options(ProtocolFile(path), [])
