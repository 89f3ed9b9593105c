"""Counts pixels into bins, for histograms, percentiles and the exposure meter."""

import math
from collections.abc import Mapping

import numpy as np

from ..graph import Kernel, Stage, source_beside

_LOCAL_BINS = 4096
_SHARE = 32_768  # Pixels that make it worth a team's while to add its counts to the others'.
_TEAM = 128


def bin_counts(
    name: str,
    rule: str,
    image: Stage,
    bins: int,
    *,
    table: Stage | None = None,
    scalars: Mapping[str, float] | None = None,
    stride: int = 1,
) -> Stage:
    """How many of every `stride`-th pixel fall into each bin.

    `rule` is C that returns the bin of `pixel`, or `bins` for none. It sees the `scalars`, and a
    pointer to the `table`. The counts are cleared for each chunk, so they can be neither a graph's
    output nor read as history.
    """
    inputs = {"image": image} | ({"table": table} if table else {})
    scalars = scalars or {}
    given = dict.fromkeys(scalars, "float") | {"bins": "int", "pixel": "TYPE(image)"}
    given |= {"table": "global const TYPE(table) *"} if table else {}
    declared = ", ".join(f"{kind} {key}" for key, kind in given.items())
    counts = Kernel(
        name,
        f"INLINE int PART(bin)({declared}) {{\n{rule}\n}}\n{source_beside(__file__, 'counting')}",
        inputs,
        (bins,),
        np.int32,
        defines={
            "BIN": f"PART(bin)({', '.join(given)})",
            "FIND_TABLE": "table = AT(table, ITEM)" if table else "",
            "HELD_BINS": _LOCAL_BINS * (bins <= _LOCAL_BINS),
        },
        scalars={**scalars, "stride": stride},
        grid=(_TEAM, math.ceil(math.prod(image.shape) // stride / _SHARE)),
        clear=True,
        halo=None,
    )
    counts.additive = stride == 1
    return counts
