"""A server and a client in two network namespaces, with clocks that differ."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from stretto.acquisition.runs import open_run

AHEAD = ["unshare", "--time", "--monotonic=86400"]


def test_nothing_is_done_late_or_twice_and_a_cut_link_makes_safe(network, new_server, tmp_path):
    prefix = network.far.prefix
    if not subprocess.run([*prefix, *AHEAD, "true"], capture_output=True).returncode:
        prefix = [*prefix, *AHEAD]
    server = new_server(tmp_path, prefix=prefix, bind=network.far.ip)
    with ExitStack() as serving:
        serving.enter_context(server)
        script = Path(__file__).with_name("far_client.py")
        client = server.command(
            script, server.address, program=sys.executable, prefix=network.near.prefix
        )
        for wish in client.stdout:
            match wish.split():
                case "delay", seconds:
                    network.delay = float(seconds)
                case ["cut"]:
                    network.cut = True
                case "mend", *_:
                    server.wait_for(lambda: not server.still_on())
                    network.cut = False
                case ["restart"]:
                    serving.close()
                    serving.enter_context(server)
            print(file=client.stdin, flush=True)
        assert (client.communicate()[1], client.returncode) == ("", 0)
    first = open_run(min((tmp_path / "runs").iterdir()))
    assert "has vanished" in next(iter(first.events_of("leave"))).data["message"]
