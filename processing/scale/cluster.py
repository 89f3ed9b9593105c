"""Workers on a dask.distributed cluster, which is only ever joined and never started."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import contextlib
import logging
import pickle
import secrets
import time
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

from ...acquisition import StrettoError
from ..opencl import Device
from .workers import Desks, Item, Made, Prepare, Workers

CONNECT_SECONDS, WORKER_SECONDS = 10, 120
_INLINE_BYTES = 1 << 20  # A larger preparation is sent once, and not with each item.
_VERSION = version("stretto")
_DESKS = Desks()


@contextlib.contextmanager
def joined(address: str, device: Device) -> Generator[Workers]:
    if not address.strip():  # dask would take that as a wish for a cluster of its own.
        raise StrettoError("--cluster needs a scheduler's address, such as tcp://head:8786.")
    if not isinstance(device, str | None):
        raise StrettoError("On a cluster, name the workers' device as text.")
    try:
        import distributed
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise StrettoError("--cluster needs dask: pip install 'stretto[cluster]'.") from None
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # What goes wrong is raised, once.
        try:
            get_address_host_port(address.strip())  # A client that fails on this hangs at exit.
            client = distributed.Client(
                address.strip(), timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise StrettoError(
                f"Cannot join a dask cluster at {address}: {error}. Give the address that "
                "`dask scheduler` prints, such as tcp://head:8786."
            ) from None
        stack.callback(client.close)
        cluster = _Cluster(client, address, device)
        stack.callback(cluster.release)
        yield cluster


class _Cluster(Workers):
    def __init__(self, client: Any, address: str, device: str | None) -> None:
        self._client, self._address, self._device = client, address, device
        self._sent: tuple[object, str, Any] = None, "", None
        self._staffed = time.monotonic()
        while not self._count():
            time.sleep(0.2)
        self._check_versions()
        self.name = f"{self.count} thread{'s' * (self.count != 1)} of the cluster at {address}"

    def submit(self, prepare: Prepare[Item, Made], item: Item) -> Callable[[], Made]:
        with self._reported():
            if self._sent[0] is not prepare:
                packed: Any = pickle.dumps(prepare)
                if len(packed) > _INLINE_BYTES:
                    # Scattered data would die with its worker. A task's is kept by the scheduler.
                    with warnings.catch_warnings(action="ignore", category=UserWarning):
                        packed = self._client.submit(bytes, packed, pure=False)
                self._sent = prepare, secrets.token_hex(16), packed
            given = _VERSION, *self._sent[1:], self._device, pickle.dumps(item)
            future = self._client.submit(_perform, *given, pure=False)

        def result() -> Made:
            with self._reported():
                while True:
                    with contextlib.suppress(TimeoutError):
                        error = future.exception(timeout=1)
                        break
                    self._count()
                if error:
                    raise error
                return future.result()[0]

        return result

    def release(self) -> None:
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                self._client.run(_release, on_error="ignore", callback_timeout=CONNECT_SECONDS)

    def _count(self) -> int:
        """Workers come and go, but a cluster that stays empty will never finish."""
        with self._reported():
            threads = sum(self._client.nthreads().values())
        if threads:
            self.count, self._staffed = threads, time.monotonic()
        elif time.monotonic() - self._staffed > WORKER_SECONDS:
            raise StrettoError(
                f"The cluster at {self._address} has had no workers for {WORKER_SECONDS} s. "
                f"Start some with `dask worker {self._address}`."
            )
        return threads

    def _check_versions(self) -> None:
        with self._reported():
            found = self._client.run(version, "stretto", on_error="return")
        for worker, theirs in found.items():
            if isinstance(theirs, str | ModuleNotFoundError) and theirs != _VERSION:
                raise _mismatch(worker, theirs if isinstance(theirs, str) else None, _VERSION)

    @contextlib.contextmanager
    def _reported(self) -> Generator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise StrettoError(
                f"The same piece of work killed several workers of the cluster at {self._address}. "
                "They may lack memory: see their logs, and try fewer threads on each."
            ) from None
        except (ImportError, pickle.UnpicklingError):
            self._check_versions()  # Of a worker that has joined since.
            raise
        except Exception as error:
            # A client that has lost its scheduler fails in many ways.
            connected = self._client.status == "running" and self._client.scheduler is not None
            if connected and not isinstance(error, CancelledError | OSError):
                raise
            raise StrettoError(
                f"The connection to the cluster at {self._address} was lost."
            ) from error


def _mismatch(worker: str, theirs: str | None, ours: str) -> StrettoError:
    return StrettoError(
        f"The worker {worker} has {f'Stretto {theirs}' if theirs else 'no Stretto'}. "
        f"Install version {ours} on every worker, so that results are the same."
    )


def _perform(ours: str, key: str, packed: bytes, device: str | None, item: bytes) -> list[Any]:
    """Runs on a worker. Arguments come pickled, since dask looks for its own tasks in tuples."""
    from distributed import get_worker

    worker = get_worker().address
    if ours != _VERSION:
        raise _mismatch(worker, _VERSION, ours)
    try:
        return [_DESKS.perform(key, lambda: pickle.loads(packed), device, pickle.loads(item))]
    except (StrettoError, OSError) as error:
        raise StrettoError(f"On the worker {worker}: {error}") from None


def _release() -> None:
    _DESKS.clear()
