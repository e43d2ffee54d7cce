"""Descriptions of the network between hosts, known by their content."""

import re
from collections.abc import Callable

from pydantic import ValidationError

from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.model.files import FilePath, read_file
from topology.model.record import first_fault
from topology.model.storage import collector_paused
from topology.sources.fabric import infiniband, kubernetes, slurm
from topology.sources.text import Text, configuration

MAX_FABRIC_BYTES = 512 << 20
_TOOL_ERROR = re.compile(r"(?i)\b(?:ibwarn|iberror|error):|can't open UMAD|Error from server|command not found")

# Each gives None for a text that is not its own.
READERS: tuple[Callable[[Text], Fabric | None], ...] = (
    kubernetes.read_nodes,
    infiniband.read_ibnetdiscover,
    slurm.read_conf,
    slurm.read_yaml,
)


def read_fabric(path: FilePath) -> Fabric:
    """Read a description of the network between hosts, for `merge` to attach.

    Args:
        path: A file, or "-" for standard input. It may hold the output of `ibnetdiscover` (with or without `-p`),
            of `scontrol show topology` or of `kubectl get nodes -o json`, or Slurm's topology.conf or
            topology.yaml. Its content tells which.

    Returns:
        The switches, cables and blocks that it describes. Only `ibnetdiscover` gives rates.

    Raises:
        TopologyError: The file cannot be read, is none of these, or is malformed.

    Example:
        >>> import topology
        >>> fabric = topology.read_fabric("examples/topology.conf")
        >>> [(cable.a, cable.b) for cable in fabric.cables]
        [('leaf1', 'spine'), ('leaf2', 'spine')]
    """
    with collector_paused():
        text = configuration(read_file(path, MAX_FABRIC_BYTES), str(path))
        try:
            for read in READERS:
                if fabric := read(text):
                    return fabric
        except ValidationError as error:
            raise TopologyError(f"{path}: not a possible fabric: {first_fault(error)}") from None
    for line in text.lines:
        if _TOOL_ERROR.search(line.text):
            raise text.error(line, f"holds an error message, not a fabric: {line.text.strip()[:200]}")
    raise TopologyError(f"{path}: not ibnetdiscover output, a Slurm topology, or `kubectl get nodes -o json`")
