"""Rig files: the instruments, their limits, what a camera brings with it, and the interlocks."""

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path

import trio

from ...control.experiments import Counter, Tomograph
from ...control.feedback import ExposureLoop
from ...control.graphs import Image, LiveGraph, NamedGraph
from ...devices import Camera, Device, Setting, StrettoError
from ..notify.recipients import recipients_of
from ..spelling import suggest
from .interlocks import declared_interlocks
from .rig_tables import RigTables

SIMULATED_RIG = Path(__file__).parents[1] / "demos" / "rig.toml"
Control = ExposureLoop | Counter | Tomograph
_CONTROLS: dict[str, type[Control]] = {"exposure": ExposureLoop, "counter": Counter}
_ON_REQUEST: dict[str, type[Control]] = {"tomography": Tomograph}


class RigFile(RigTables):
    """The devices that a rig file names, built but not connected.

    `on_read` learns of the drivers first, as building them takes long enough to do something else.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        on_read: Callable[[RigTables, dict[str, type[Device]]], object] | None = None,
    ) -> None:
        super().__init__(Path(SIMULATED_RIG if path is None else path))
        drivers, self.recipients = self.drivers(), recipients_of(self)
        if on_read:
            on_read(self, drivers)
        self.instruments = {name: self.instrument(name, kind) for name, kind in drivers.items()}
        self.controls: dict[str, tuple[Control | LiveGraph, Camera]] = {}
        """What the session adds to a rig with a camera, and the camera that each one watches."""
        self.graph_files: dict[str, str] = {}
        """The text of each graph's file, by its name in the rig file, for a run to keep."""
        cameras = {n: d for n, d in self.instruments.items() if isinstance(d, Camera)}
        for name, control in (_CONTROLS | _ON_REQUEST).items():
            usual = cameras and name in _CONTROLS
            if name not in self.instruments and (usual or name in self.tables):
                with self.about(f"[{name}] "):
                    options = dict(self.tables.get(name, {}))
                    camera = _choose_camera(options.pop("camera", None), cameras)
                    self.controls[name] = self.build(control, options, ["camera"]), camera
        for name, table in self.tables.items():
            if "graph" in table and name not in self.instruments:
                with self.about(f"[{name}] "):
                    options = dict(table)
                    camera = _choose_camera(options.pop("camera", None), cameras)
                    options.pop("limits", None)
                    graph = self.build(_GraphTable, options, ["camera", "limits"])
                    self.controls[name] = self._graph(graph), camera
        for name, camera in cameras.items():
            if (image := "image" if len(cameras) == 1 else f"{name}_image") not in self.tables:
                self.controls[image] = Image(), camera
        self.interlocks = declared_interlocks(self, self.instruments)

    def apply_limits(self) -> None:
        """Narrows the instruments' limits, which some know only once they are connected."""
        graphs = {n: c for n, (c, _) in self.controls.items() if isinstance(c, NamedGraph)}
        for name, instrument in {**self.instruments, **graphs}.items():
            parameters = instrument.parameters().items()
            settings = {key: value for key, value in parameters if isinstance(value, Setting)}
            if type(self.tables[name].get("limits", {})) is not dict:
                with self.about(f"[{name}] "):
                    example = 'limits.power = ["0 mW", "40 mW"]'
                    raise StrettoError(f"limits must name a setting, as {example}")
            for key, pair in self.tables[name].get("limits", {}).items():
                with self.about(f"[{name}] limits.{key}: "):
                    if key not in settings:
                        raise StrettoError(f"there is no such setting. {suggest(key, settings)}")
                    match pair:
                        case [low, high]:  # pyright: ignore[reportUnknownVariableType]
                            settings[key].narrow(low, high)  # pyright: ignore[reportUnknownArgumentType]
                        case _:
                            unit = settings[key].unit
                            raise StrettoError(f'give two limits, as ["0 {unit}", "10 {unit}"]')

    async def require_opencl(self, names: Iterable[str]) -> None:
        """If one of these devices computes: better to fail now than with the sample in the cell."""

        def find() -> None:
            from ...processing.opencl import runtime

            runtime()

        if self.controls.keys() & names:
            await trio.to_thread.run_sync(find, abandon_on_cancel=True)

    def _graph(self, table: "_GraphTable") -> NamedGraph:
        from ...processing import Graph

        if "output(" in table.graph.replace(" ", ""):
            graph = Graph.parse(table.graph, folder=self.path.parent)
        elif re.fullmatch(r"[\w.]+:\w+", table.graph):
            graph = self.resolve(table.graph, "graph")
            if not isinstance(graph, Graph):
                raise StrettoError(f"{table.graph!r} is not a stretto.processing.Graph")
        else:
            graph = Graph.load(path := self.path.parent / Path(table.graph).expanduser())
            self.graph_files[table.graph] = path.read_text("utf-8-sig")
        for key in table.parameters.keys() - graph.parameters.keys():
            hint = suggest(key, graph.parameters)
            raise StrettoError(f"the graph has no parameter {key!r}. {hint}")
        if table.server:
            from ..relay.offloading.device import OffloadedGraph

            return OffloadedGraph(graph, table.parameters, table.server)
        return NamedGraph(graph, table.parameters)


class _GraphTable:
    """The keys of a graph's table: a file, a "module:name" or the text itself, and first values."""

    def __init__(
        self, graph: str, parameters: dict[str, float] | None = None, server: str = ""
    ) -> None:
        self.graph, self.parameters, self.server = graph, parameters or {}, server


def _choose_camera(name: object, cameras: Mapping[str, Camera]) -> Camera:
    if not cameras:
        raise StrettoError("the rig has no camera for it")
    if name is None and len(cameras) == 1:
        return next(iter(cameras.values()))
    if name is None:
        raise StrettoError(f'needs a key camera = "...". {suggest("", cameras)}')
    if str(name) not in cameras:
        raise StrettoError(f"there is no camera {name!r}. {suggest(str(name), cameras)}")
    return cameras[str(name)]
