import threading

import trio
from stretto.control.experiments import Counter
from stretto.processing.landings import Detector


async def test_a_short_dose_waits_for_a_detector_that_is_slow_to_compile(
    open_bench, until, monkeypatch
):
    compiling, compiled, build = threading.Event(), threading.Event(), Detector.__init__

    def slowly(*args, **kwargs):
        compiling.set()
        compiled.wait(60)
        build(*args, **kwargs)

    monkeypatch.setattr(Detector, "__init__", slowly)
    async with open_bench(counter=Counter(dead_volume="1 uL")) as rig:
        await rig.laser.on()
        await rig.pump.rate.set("240 uL/min")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rig.pump.dispense, "100 uL")
            await until(compiling.is_set)
            assert rig.pump.state.value == "stopped"

            async def finish_compiling():
                await trio.sleep(0.05)
                assert rig.pump.state.value == "stopped"
                compiled.set()

            nursery.start_soon(finish_compiling)
            result = await rig.counter.measure("stock", "0.05 s")
            await rig.pump.stop()
    pumped = next(e.time for e in rig.log if e.kind == "flow")
    assert result.ended == "valid time" and result.start_s > pumped + 0.24
