"""NVIDIA's words in `nvidia-smi topo -m`."""

from collections.abc import Iterator

from topology.sources import matrix
from topology.sources.dialects import MatrixDialect
from topology.sources.facts import Facts
from topology.sources.text import Text

DIALECT = MatrixDialect(
    "nvidia",
    "nvidia-smi topo",
    links={"NV#": "NV"},  # which does not say whether they are direct, or go through a switch
    distances={"SOC": "SYS"},  # its old name
    marks="nvidia-smi|NVIDIA-SMI",
    is_default=True,
)


def read_matrices(text: Text) -> Iterator[Facts]:
    """The facts of each matrix in a text that is known to be nvidia-smi's."""
    return matrix.read_matrices(text, [DIALECT])
