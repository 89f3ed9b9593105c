"""One real cluster on loopback serves all these tests. Its second worker is killed on the way."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from stretto.acquisition import StrettoError
from stretto.acquisition.sources import open_movie
from stretto.processing.landings import Detector, DetectorSettings
from stretto.processing.scale import Recording, cluster, workers
from stretto.processing.scale.landings import findings_in_pieces
from stretto.sessions.cli.commands.detect import detect
from stretto.sessions.cli.commands.process import process
from stretto.sessions.cli.file_options import FileOptions
from stretto.sessions.cli.recordings import Reading
from stretto.sessions.cli.stretches import Request, of_movie

# Or each process samples its own stack a hundred times a second.
IDLE = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
WORKER = f"""
import asyncio, sys, dask
from distributed import Worker
dask.config.set({IDLE})
async def main():
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    async with Worker(sys.argv[1], nthreads=1, **loopback) as worker:
        await worker.finished()
asyncio.run(main())
"""


def recording():
    """Its light stays dim for longer than any piece's lead-in, so a worker must guess wrongly."""
    rng = np.random.default_rng(3)
    scene = 2000 * (1 + ndimage.gaussian_filter(rng.normal(size=(48, 64)), 2))
    y, x = np.mgrid[:48, :64]
    frames = np.empty((5003, 48, 64), np.float32)
    for n, frame in enumerate(frames):
        if n % 37 == 0:
            spot = np.exp(-((x - rng.uniform(6, 58)) ** 2 + (y - rng.uniform(6, 42)) ** 2) / 12.5)
            scene *= 1 + 0.03 * spot
        frame[:] = np.roll(scene, n % 701 == 700, 1) * (0.1 if 1500 < n < 3300 else 1)
    return (frames + np.sqrt(frames) * rng.standard_normal(frames.shape, np.float32)).astype("u2")


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    distributed, dask = map(pytest.importorskip, ["distributed", "dask"])
    folder = tmp_path_factory.mktemp("cluster")
    np.save(folder / "long.npy", frames := recording())
    tifffile.imwrite(folder / "short.tif", frames[:300])
    np.save(folder / "dark.npy", np.zeros((100, 48, 64), "u2"))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        dask.config.set(IDLE),
        distributed.LocalCluster(0, scheduler_port=0, **options) as scheduler,
    ):
        address = scheduler.scheduler_address
        command = [sys.executable, "-c", WORKER, address]
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            scheduler.wait_for_workers(2, 100)
            yield folder, address, processes
        finally:
            for each in processes:
                each.kill()
                each.wait()


def everything(findings):
    findings = list(findings)
    lists = ("landings", "intervals", "coverage")
    return findings[-1].tally, *(repr([x for f in findings for x in getattr(f, n)]) for n in lists)


def test_pieces_give_exactly_one_detectors_findings_though_a_worker_dies(farm):
    folder, address, processes = farm
    with open_movie(folder / "long.npy") as movie, Detector(movie.shape, movie.dtype) as detector:
        expected = everything(detector.follow(movie.batches()))
    assert expected[0].confirmed > 40 and "darkness" in expected[2] and "vibration" in expected[2]

    options = Reading(), Request(*[None] * len(Request._fields))
    long = of_movie(folder / "long.npy", *options).recording
    with workers(address) as crew:
        submit, jobs = crew.submit, []

        def watched(prepare, job):
            jobs.append(job)
            result = submit(prepare, job)
            if len(jobs) == 4:
                processes[1].kill()
            return result

        crew.submit = watched
        follow = next(findings_in_pieces(crew, [(long, DetectorSettings())]))
        assert everything(follow(0)) == expected
    redone = sum(answers is not None for _, answers in jobs)
    assert 0 < redone < len(jobs) - redone - 1  # Only a long memory makes a guess wrong.


def test_many_files_give_the_same_landings_and_one_failure_spares_the_rest(farm, tmp_path):
    folder, address, _ = farm
    inputs = [folder / name for name in ("short.tif", "dark.npy", "long.npy")]
    for out, where in (("here", None), ("there", address)):
        with pytest.raises(StrettoError, match="1 of 3 inputs failed"):
            detect(
                *inputs,
                out=tmp_path / out,
                file=FileOptions(frames="3:2000"),
                withdrawn=True,
                cluster=where,
            )
    assert files(tmp_path / "here").keys() == {Path("short.csv"), Path("long.csv")}
    assert files(tmp_path / "here") == files(tmp_path / "there")


def files(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_a_graph_with_a_history_writes_the_same_files(farm, tmp_path):
    folder, address, _ = farm
    np.save(tmp_path / "dark.npy", np.arange(48 * 64.0).reshape(48, 64))
    graph = tmp_path / "a.graph"
    graph.write_text(
        'gain = parameter(1)\noutput(a=temporal_mean(gain * (frames - image("dark.npy")), 3, True))'
    )
    inputs = folder / "short.tif", folder / "long.npy"
    for out, where in (("here", None), ("there", address)):
        process(
            graph,
            *inputs,
            out=tmp_path / out,
            file=FileOptions(frames=":401"),
            set=["gain=2"],
            cluster=where,
        )
    assert tifffile.imread(tmp_path / "there/long/a.tif").shape == (133, 48, 64)
    assert files(tmp_path / "here") == files(tmp_path / "there")


@pytest.mark.parametrize(("other", "message"), [(None, "not exist"), ("dark.npy", "other frames")])
def test_a_worker_that_sees_no_file_or_another_says_so(farm, tmp_path, monkeypatch, other, message):
    folder, address, _ = farm
    path, seal = Path(shutil.copy(folder / "short.tif", tmp_path)), Recording.sealed

    def sealed(recording):
        result = seal(recording)
        shutil.copy(folder / other, path) if other else path.unlink()
        return result

    monkeypatch.setattr(Recording, "sealed", sealed)
    with pytest.raises(StrettoError, match=f"On the worker .*{message}.*shared disk"):
        detect(path, out=tmp_path / "out.csv", cluster=address)
    assert not (tmp_path / "out.csv").exists()


def test_workers_of_another_version_are_refused(farm, monkeypatch):
    monkeypatch.setattr(cluster, "_VERSION", "0.0.1")
    with (
        pytest.raises(StrettoError, match=r"has Stretto .* Install version 0\.0\.1"),
        workers(farm[1]),
    ):
        pass


@pytest.mark.parametrize("address", ["", " ", "local", "foo://127.0.0.1:1"])
def test_what_is_no_address_is_refused_and_starts_no_cluster(address):
    with pytest.raises(StrettoError, match="address"), workers(address):
        pass
