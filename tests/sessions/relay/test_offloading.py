import sys
from pathlib import Path

import numpy as np
import pytest
from stretto.acquisition.runs import open_run
from stretto.devices import StrettoError
from stretto.processing import Graph, frames, gaussian, mean, numpy_stage
from stretto.sessions import offload, open_rig
from stretto.sessions.relay.offloading import Cost, choose_cut, recipes
from stretto.sessions.relay.offloading.cuts import halves

RAW, BINNED, MASK = Cost(0, 8_000_000, 0.004), Cost(0.01, 500_000, 0.003), Cost(0.08, 9000, 0.001)


@pytest.mark.parametrize(
    ("speed", "best"), [(2e9, RAW), (1e8, BINNED), (1e6, MASK), (1e4, None)], ids=str
)
def test_a_slower_link_moves_the_cut_later(speed, best):
    costs = [RAW, BINNED, MASK]
    assert choose_cut(0.2, costs, speed) == (best and costs.index(best))


def test_a_server_is_not_used_for_a_small_gain_or_when_it_is_slow():
    assert choose_cut(0.0105, [BINNED], 1e9) is None
    assert choose_cut(0.2, [RAW._replace(there=1)], 1e9) is None
    assert choose_cut(0.2, [], 1e9) is None


def test_a_graph_is_cut_only_where_one_image_is_all_that_crosses():
    smooth = gaussian(frames, sigma=1)
    detail = frames - smooth
    graph = Graph(level=mean(smooth), detail=mean(detail))
    assert halves(graph, smooth) is None
    kept, rest = halves(graph, detail)
    assert (list(kept), list(rest.outputs), len(rest.nodes)) == (["level"], ["detail"], 2)


def test_a_library_graph_needs_no_installing(pc, parts):
    less = frames - parts.NOISE.astype("f4")
    graph, news = Graph(level=mean(less), image=less), []
    stack = np.array([parts.picture(number) for number in range(6)])
    split = offload(graph, pc.address, cut=frames, keys=pc.keys, report=news.append)
    for number, result in enumerate(split.run(stack)):
        assert result["level"] == pytest.approx(number * number)
        assert np.all(result["image"] == number * number) and result.info.number == number
    assert number == 5 and "runs all stages" in news[0]


def test_a_stage_that_the_server_lacks_is_reported_before_any_frame(pc, parts):
    def laborious(image):
        return image * 3.0

    def secret(image):
        return image

    for function, message in (laborious, "'laborious' differs"), (secret, "'secret' is not"):
        graph = Graph(out=numpy_stage(function, shape=parts.SHAPE)(frames))
        assert "return" not in repr(recipes.write(graph))
        with pytest.raises(StrettoError, match=message):
            offload(graph, pc.address, keys=pc.keys).start(parts.SHAPE, "u2")


def test_a_client_cannot_name_a_file_on_the_server():
    steps = [recipes.Step("frames", "", [], {}), recipes.Step("onnx", "", [{"step": 0}, "a"], {})]
    with pytest.raises(StrettoError, match="names a file"):
        recipes.read(recipes.Recipe(steps, {"out": 1}), [])


def test_work_falls_back_on_a_cut_link_and_returns(network, new_camera_pc, tmp_path):
    network.delay = 0.003
    with new_camera_pc(tmp_path, prefix=network.far.prefix, bind=network.far.ip) as server:
        script = Path(__file__).with_name("weak_computer.py")
        client = server.command(
            script, server.address, program=sys.executable, prefix=network.near.prefix
        )
        for wish in client.stdout:
            if wish == "mend once safe\n":
                server.wait_for(lambda: not server.still_on())
            network.cut = wish == "cut\n"
            print(file=client.stdin, flush=True)
        errors = client.communicate()[1]
        assert (errors, client.returncode) == ("", 0), errors


async def test_a_rig_file_offloads_a_graph(pc, parts, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", pc.env["XDG_CONFIG_HOME"])
    monkeypatch.setenv("WEAKNESS", "0.03")
    tables = (
        f'[eye]\ndriver = "parts:Numbered"\n[g]\ngraph = "parts:graph"\nserver = "{pc.address}"'
    )
    (tmp_path / "rig.toml").write_text(tables)
    async with open_rig(tmp_path / "rig.toml", out=tmp_path / "run") as rig:
        await rig.g.gain.set(0)
        assert await rig.g.late.get() == 0
        assert await rig.g.early.get() >= parts.NOISE.mean()
    assert "runs" in next(iter(open_run(tmp_path / "run").events_of("warning"))).data["message"]
