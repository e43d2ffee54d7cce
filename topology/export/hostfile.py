"""A hostfile, as Open MPI and DeepSpeed read it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from topology.export.names import require_plain
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.ranks import Rank


def chunks(t: Topology) -> Iterator[str]:
    """A line for each host, with a slot for each of its ranks."""
    if not t.ranks:
        raise TopologyError("no GPU is in use, so there are no slots")
    for host, slots in Counter(rank.host for rank in t.ranks).items():
        yield f"{require_plain(host, 'A hostfile')} slots={slots}\n"


def in_order(ranks: Sequence[Rank]) -> Iterator[str]:
    """A hostfile for this order. Launchers fill each host in turn, so new rank N lands on the host of ranks[N]."""
    runs = [(require_plain(host, "A hostfile"), list(run)) for host, run in groupby(ranks, lambda rank: rank.host)]
    if len(runs) > len({host for host, _ in runs}):
        warn("the order returns to a host, so the hostfile has a line for each rank; use `mpirun --map-by seq`")
        yield from (f"{rank.host}\n" for rank in ranks)
        return
    for host, run in runs:
        numbers = [rank.gpu.removeprefix("gpu") for rank in run]
        if numbers != [str(n) for n in range(len(run))] and not any(rank.partition for rank in run):
            yield f"# {host} takes its GPUs in the order {','.join(filter(str.isdigit, numbers))}\n"
        yield f"{host} slots={len(run)}\n"
