"""The cost models' fitted parameters. The scripts in benchmarks/ write these files."""

import json
import os
from functools import cache
from typing import Any

from topology.hardware import DATA


@cache
def _file(name: str) -> Any:
    with open(os.path.join(DATA, f"{name}.json"), encoding="utf-8") as file:
        return json.load(file)


def fitted(file: str, model: str, kind: str | None) -> dict[str, float]:
    """One kind of hardware's parameters. A kind that nobody has measured has a stand-in that is most like it."""
    table = _file(file)[model]
    name = kind if kind in table["fitted"] else table["stand_ins"].get(kind, table["stand_ins"]["*"])
    parameters: dict[str, float] = table["fitted"][name]
    return parameters
