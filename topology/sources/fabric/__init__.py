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
    """From ibnetdiscover, Slurm's topology.conf, topology.yaml or `scontrol show topology`, or Kubernetes nodes."""
    with collector_paused():
        text = configuration(read_file(path, MAX_FABRIC_BYTES), str(path))
        try:
            if fabric := next(filter(None, (read(text) for read in READERS)), None):
                return fabric
        except ValidationError as error:
            raise TopologyError(f"{path}: not a possible fabric: {first_fault(error)}") from None
    if failure := next((line for line in text.lines if _TOOL_ERROR.search(line.text)), None):
        raise text.error(failure, f"holds an error message, not a fabric: {failure.text.strip()[:200]}")
    raise TopologyError(f"{path}: not ibnetdiscover output, a Slurm topology, or `kubectl get nodes -o json`")
