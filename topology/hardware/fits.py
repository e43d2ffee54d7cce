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


def shared(file: str, model: str) -> dict[str, float]:
    """A model's parameters that all hardware shares."""
    parameters: dict[str, float] = _file(file)[model]["shared"]
    return parameters


def factors_of(file: str, model: str, kind: str | None) -> dict[str, float]:
    """How one kind of hardware differs from the shared parameters: its own factors, a stand-in's, or none."""
    table = _file(file)[model]
    factors: dict[str, float] = table["factors"].get(kind) or table["factors"].get(table["stand_ins"].get(kind), {})
    return factors


def stand_in_for(file: str, model: str, kind: str | None) -> str | None:
    """Whose parameters a kind of hardware takes, in words. None for one that has its own."""
    table = _file(file)[model]
    if kind in table["factors"]:
        return None
    lender: str = table["stand_ins"].get(kind, "all others together")
    return lender


def variant_of(file: str, model: str, kind: str | None, generation: str | None) -> str | None:
    """The kind of a network, where it depends on the GPUs that it was sold with.

    AWS's first machines with EFA have three times the latency of its later ones, and no label tells them apart.
    """
    variant: str | None = _file(file)[model]["variants"].get(kind, {}).get(generation, kind)
    return variant


def error_ranges(file: str, model: str) -> dict[str, Any]:
    """A model's errors on hardware that was left out of its fit. `cost/ranges.py` says what they mean."""
    ranges: dict[str, Any] = _file(file)[model]["ranges"]
    return ranges


def fitted(file: str, model: str, kind: str | None) -> dict[str, float]:
    """One kind of hardware's parameters, in a model that has a whole set for each."""
    parameters: dict[str, float] = _file(file)[model]["fitted"][fitted_kind(file, model, kind)]
    return parameters


def fitted_kind(file: str, model: str, kind: str | None) -> str:
    """Whose set a kind takes. One that has none has a stand-in that is most like it."""
    table = _file(file)[model]
    if kind is not None and kind in table["fitted"]:
        return kind
    stand_in: str = table["stand_ins"].get(kind, table["stand_ins"]["*"])
    return stand_in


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
