"""What both hooks need to know of torch and of the running job."""

from typing import Any

from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError

TESTED_RELEASES = ("2.13",)

Groups = tuple[tuple[int, ...], ...]


def require_tested_torch() -> None:
    """Refuse a torch whose private hooks, or their units, may not be those that we know."""
    try:
        import torch
    except ImportError as error:
        raise TopologyError(f"this needs PyTorch, which the `torch` extra installs: {error}") from None
    release = ".".join(torch.__version__.split(".")[:2])
    if release not in TESTED_RELEASES:
        raise TopologyError(
            f"this uses hooks that are private to torch, and was tested with {' and '.join(TESTED_RELEASES)} only; "
            f"torch {torch.__version__} is installed"
        )


def require_a_process_for_each_gpu(t: Topology) -> None:
    """torch numbers processes, and our costs number GPUs, so the two must be the same."""
    require_complete(t)
    if not t.ranks:
        raise TopologyError("there is no GPU to describe to torch")
    for rank in t.ranks:
        if rank.launcher_rank not in (None, rank.index):
            owner = f"GPU {rank.index} is rank {rank.launcher_rank}'s"
            raise TopologyError(f"torch's costs need one process for each GPU, but {owner}")


def require_same_job(t: Topology) -> None:
    """Refuse a document that is not of the running job's size."""
    from torch import distributed

    if distributed.is_initialized() and distributed.get_world_size() != len(t.ranks):
        raise TopologyError(
            f"the job has {distributed.get_world_size()} ranks, but the document has {len(t.ranks)} GPUs in use; "
            "`topology.gather()` describes the running job"
        )


def groups_along(mesh: Any, dimensions: tuple[int, ...]) -> Groups:
    """All the groups that span these dimensions of a `DeviceMesh`.

    Of a slice such as mesh["tp"], they include those of the other ranks' slices, so every rank gets the same.
    """
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes():  # while torch traces, these tensors would be fake ones, without values
        ranks = mesh._layout.remap_to_tensor(mesh._rank_map)  # its first dimension runs over the slices
        spanned = tuple(dimension + 1 for dimension in dimensions)
        innermost = tuple(range(-len(spanned), 0))
        rows = ranks.movedim(spanned, innermost).flatten(start_dim=-len(spanned)).flatten(end_dim=-2)
        return tuple(tuple(row) for row in rows.tolist())
