"""What the usual names of a mesh's axes say of their traffic, for a caller who does not state it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.operations import ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, SENDRECV, Operation


class Parallelism(NamedTuple):
    """A usual kind of axis: the names that frameworks give it, and its traffic."""

    names: tuple[str, ...]
    operation: Operation
    within_a_layer: bool


_TENSOR = Parallelism(("tp", "tensor"), ALL_REDUCE, within_a_layer=True)
_EXPERT_TENSOR = Parallelism(("etp",), ALL_REDUCE, within_a_layer=True)
_EXPERT = Parallelism(("ep", "expert", "experts", "expt", "moe"), ALL_TO_ALL, within_a_layer=True)
_FULLY_SHARDED = Parallelism(("fsdp", "hsdp"), ALL_REDUCE, within_a_layer=False)
_SHARDED = Parallelism(("sharding", "shard", "zero"), ALL_REDUCE, within_a_layer=False)
_DATA = Parallelism(("dp", "data", "ddp", "replicate", "replica", "batch"), ALL_REDUCE, within_a_layer=False)
_EXPERT_DATA = Parallelism(("edp", "efsdp"), ALL_REDUCE, within_a_layer=False)
_BUSIEST_FIRST = (
    _TENSOR,
    Parallelism(("mp", "model"), ALL_REDUCE, within_a_layer=True),
    _EXPERT_TENSOR,
    _EXPERT,
    Parallelism(("sep", "ulysses"), ALL_TO_ALL, within_a_layer=True),  # both trade the sequence for the heads
    Parallelism(("cp", "context"), ALL_GATHER, within_a_layer=True),
    Parallelism(("sp", "sequence", "seq"), ALL_GATHER, within_a_layer=True),
    _FULLY_SHARDED,
    _SHARDED,
    _DATA,
    _EXPERT_DATA,
    Parallelism(("pp", "pipeline", "pipe", "stage"), SENDRECV, within_a_layer=False),
)
_BY_WORD = {name: parallelism for parallelism in _BUSIEST_FIRST for name in parallelism.names}
# After a word for experts, the next says how they are split or copied, as in "expert_dp" and "moe_sharding".
_OF_EXPERTS = {_TENSOR: _EXPERT_TENSOR, _FULLY_SHARDED: _EXPERT_DATA, _SHARDED: _EXPERT_DATA, _DATA: _EXPERT_DATA}


def parallelism_named(name: str) -> Parallelism | None:
    """The kind of axis that a name stands for, also if it is written as "TP", "tensor_parallel" or "dp_shard"."""
    first, *rest = (_BY_WORD.get(word) for word in re.split(r"[-_ ]", name.lower()))
    if first is _EXPERT and rest and rest[0]:
        return _OF_EXPERTS.get(rest[0], _EXPERT)
    return first


def from_busiest(names: Sequence[str]) -> list[str]:
    """The axes' names, the busiest first. Where the names do not say, inner axes are the busier, as is the custom."""
    usual = {}
    within_a_layer = []
    others = []
    for name in reversed(names):
        parallelism = parallelism_named(name)
        if parallelism:
            usual[name] = _BUSIEST_FIRST.index(parallelism)
        if parallelism and parallelism.within_a_layer:
            within_a_layer.append(name)
        else:
            others.append(name)

    # An axis of an unknown name keeps its place, and the usual ones are sorted into the remaining places.
    usual_from_busiest = iter(sorted(usual, key=lambda name: usual[name]))
    return [next(usual_from_busiest) if name in usual else name for name in within_a_layer + others]
