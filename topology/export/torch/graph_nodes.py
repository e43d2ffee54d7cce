"""What a node of an FX graph does, as far as our cost models know such work."""

import math
from typing import Any, NamedTuple

# Our operation for each of torch's functional collectives. Its in-place and coalesced forms add to these names.
_COLLECTIVES = {
    "_c10d_functional::all_reduce": "all_reduce",
    "_c10d_functional::all_gather_into_tensor": "all_gather",
    "_c10d_functional::reduce_scatter_tensor": "reduce_scatter",
    "_c10d_functional::all_to_all_single": "all_to_all",
    "_c10d_functional::broadcast": "broadcast",
    "_dtensor::shard_dim_alltoall": "all_to_all",
}
# The names of each matrix product's two operands.
_MATMULS = {
    "aten::mm": ("self", "mat2"),
    "aten::bmm": ("self", "mat2"),
    "aten::addmm": ("mat1", "mat2"),
    "aten::baddbmm": ("batch1", "batch2"),
    "aten::_int_mm": ("self", "mat2"),
    "aten::_scaled_mm": ("self", "mat2"),
}


class Collective(NamedTuple):
    """A collective: our name for it, the ranks of this process's group, and nccl-tests' size if that is known."""

    op: str
    ranks: tuple[int, ...]
    size_bytes: int | None


class Matmul(NamedTuple):
    """`batch` products of an m by k matrix and a k by n one."""

    m: int
    n: int
    k: int
    batch: int
    dtype: Any


def collective_of(node: Any) -> Collective | None:
    """The collective that a node starts, or None if it starts none that we know."""
    name = _operator_name(node)
    op = next((op for their_name, op in _COLLECTIVES.items() if name.startswith(their_name)), None)
    if op is None:
        return None
    arguments = _arguments(node)
    ranks = _ranks_of(arguments["group_name"])
    size_bytes = _bytes_of(arguments["inputs"] if "inputs" in arguments else [arguments["input"]])
    if size_bytes is not None and op == "all_gather":
        size_bytes *= len(ranks)  # nccl-tests counts its result
    return Collective(op, ranks, size_bytes)


def matmul_of(node: Any) -> Matmul | None:
    """The product that a node computes, or None if it is no product or its shape depends on data."""
    operands = _MATMULS.get(_operator_name(node))
    if operands is None:
        return None
    arguments = _arguments(node)
    left, right = (arguments[name] for name in operands)
    left_shape, right_shape = _shape_of(left), _shape_of(right)
    if left_shape is None or right_shape is None:
        return None
    *batch, m, k = left_shape
    dtype = left.meta["val"].dtype
    if str(dtype).endswith("_x2"):  # two numbers of 4 bits in each element
        k *= 2
    return Matmul(m, right_shape[-1], k, math.prod(batch), dtype)


def _operator_name(node: Any) -> str:
    """A name such as "aten::mm", or "" for a node that calls no operator."""
    schema = getattr(node.target, "_schema", None) if node.op == "call_function" else None
    return schema.name if schema else ""


def _arguments(node: Any) -> dict[str, Any]:
    names = [argument.name for argument in node.target._schema.arguments]
    return dict(zip(names, node.args)) | dict(node.kwargs)


def _ranks_of(group: Any) -> tuple[int, ...]:
    """The ranks of a process group, which a graph holds as its name, or as a node that gives it."""
    from torch.distributed import distributed_c10d

    if hasattr(group, "meta"):
        group = group.meta["val"]
    name = group if isinstance(group, str) else group.group_name
    return tuple(distributed_c10d.get_process_group_ranks(distributed_c10d._resolve_process_group(name)))


def _bytes_of(tensor_nodes: list[Any]) -> int | None:
    total = 0
    for node in tensor_nodes:
        shape = _shape_of(node)
        if shape is None:
            return None
        total += math.prod(shape) * node.meta["val"].element_size()
    return total


def _shape_of(tensor_node: Any) -> list[int] | None:
    """A tensor's shape, with a symbolic size at the value that it was traced with. None if a size has no value."""
    tensor = tensor_node.meta.get("val")
    if tensor is None:
        return None
    shape = []
    for size in tensor.shape:
        # `int` would add a guard, and so make the graph hold for that one size alone.
        value = size if isinstance(size, int) else size.node.hint
        if value is None:
            return None
        shape.append(int(value))
    return shape
