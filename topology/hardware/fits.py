"""The cost models' figures that no datasheet gives.

The scripts in benchmarks/ write the fitted parameters, in collectives.json and matmul.json. The single figures in
constants.json are kept by hand, and each says where it is from or that it is an estimate.
"""

import json
import math
import os
from functools import cache
from typing import Any

from topology.hardware import DATA
from topology.model.errors import TopologyError


@cache
def _file(name: str) -> Any:
    with open(os.path.join(DATA, f"{name}.json"), encoding="utf-8") as file:
        return json.load(file)


def fitted(file: str, model: str, kind: str | None) -> dict[str, float]:
    """One kind of hardware's parameters. A kind that nobody has measured has a stand-in that is most like it."""
    table = _file(file)[model]
    if kind not in table["fitted"]:
        stand_ins = table["stand_ins"]
        kind = stand_ins.get(kind, stand_ins["*"])
    parameters: dict[str, float] = table["fitted"][kind]
    return parameters


def timed_on(file: str, model: str) -> str:
    """The one kind of hardware on which a model was measured, for a model that is scaled to the others."""
    kind: str = _file(file)[model]["timed_on"]
    return kind


def checked_constants(entries: dict[str, dict[str, Any]]) -> dict[str, float]:
    """The values of constants.json by name. An entry that does not say where its value is from is refused."""
    values = {}
    for name, entry in entries.items():
        if set(entry) not in ({"value", "meaning", "source"}, {"value", "meaning", "estimate"}):
            raise TopologyError(f"constants.json: {name} needs a value, a meaning, and either a source or an estimate")
        value = entry["value"]
        if type(value) not in (int, float) or not 0 < value < math.inf:
            raise TopologyError(f"constants.json: the value of {name} must be a number above 0, not {value!r}")
        for field, text in entry.items():
            if field != "value" and not (isinstance(text, str) and text.strip()):
                raise TopologyError(f"constants.json: the {field} of {name} must be a sentence")
        values[name] = float(value)
    return values


@cache
def constant(name: str) -> float:
    """A fitted or estimated figure from constants.json. A hot path reads it once, into a module's constant."""
    return checked_constants(_file("constants"))[name]
