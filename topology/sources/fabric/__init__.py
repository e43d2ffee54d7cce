"""Descriptions of the network between hosts, known by their content."""

import re
from collections.abc import Callable, Sequence

from pydantic import ValidationError

from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.files import FilePath
from topology.model.names import name_some
from topology.model.record import first_fault
from topology.model.storage import collector_paused
from topology.sources.fabric import aws, gcloud, infiniband, kubernetes, lldp, slurm
from topology.sources.fabric.files import Part, parts_in
from topology.sources.text import Text

_TOOL_ERROR = re.compile(
    r"(?i)\b(?:ibwarn|iberror|error):|can't open UMAD|Error from server|command not found"
    r"|An error occurred \(|Unable to locate credentials|unable to connect to socket|Permission denied"
)
_LLDP_AS_TEXT = re.compile(r"(?m)LLDP neighbors:|\blldp\.\S+\.via=|<lldp label=")
_KINDS = (
    "not ibnetdiscover or iblinkinfo output, a Slurm topology, or the JSON of `kubectl get nodes`, "
    "`aws ec2 describe-instance-topology`, `gcloud compute instances` or `lldpctl`"
)

# Each gives None for texts that are not its own. These put one fabric together from any number of files.
READERS_OF_PARTS: tuple[Callable[[Sequence[Text]], Fabric | None], ...] = (
    lldp.read_neighbours,
    gcloud.read_instances,
    aws.read_instance_topology,
    kubernetes.read_nodes,
)
# These take a whole fabric from one file.
READERS: tuple[Callable[[Text], Fabric | None], ...] = (
    infiniband.read_ibnetdiscover,
    infiniband.read_iblinkinfo,
    slurm.read_conf,
    slurm.read_yaml,
)


def read_fabric(path: FilePath, *more_paths: FilePath) -> Fabric:
    """Read a description of the network between hosts, for `merge` to attach.

    Args:
        path: A file, a folder of files, or "-" for standard input. Its content tells what it is: the output of
            `ibnetdiscover` (with or without `-p`), `iblinkinfo` (with or without `-l`) or `scontrol show topology`;
            Slurm's topology.conf or topology.yaml; or the JSON of `kubectl get nodes`,
            `aws ec2 describe-instance-topology`, `gcloud compute instances describe` or `list`, or `lldpctl`.
        *more_paths: Further parts of a description in JSON, such as other pages or other hosts' output. lldpctl does
            not name its host, so the file's name, its folder or a parallel shell's labels must.

    Returns:
        The switches, cables and blocks that it describes. Only `ibnetdiscover` and `iblinkinfo` give rates.

    Raises:
        TopologyError: A file cannot be read, is none of these or is malformed, or the files are of several kinds.

    Example:
        >>> import topology
        >>> fabric = topology.read_fabric("examples/topology.conf")
        >>> [(cable.a, cable.b) for cable in fabric.cables]
        [('leaf1', 'spine'), ('leaf2', 'spine')]
    """
    with collector_paused():
        parts = [part for one in dict.fromkeys((path, *more_paths)) for part in parts_in(one)]
        try:
            return _read(parts)
        except ValidationError as error:
            raise TopologyError(f"{path}: not a possible fabric: {first_fault(error)}") from None


def _read(parts: list[Part]) -> Fabric:
    texts = [part.text for part in parts]
    if not any(text.whole.strip() for text in texts):
        cause = "empty, or without any text that describes a fabric; did the tool that wrote it fail?"
        raise TopologyError(f"{name_some([text.origin for text in texts])}: {cause}")
    for read_parts in READERS_OF_PARTS:
        if fabric := read_parts(texts):
            _account_for_unused(parts)
            return fabric
    if len(texts) > 1:
        cause = "a document has one fabric, and only a description in JSON can be in several files"
        raise _known_mistake(texts) or TopologyError(f"{name_some([text.origin for text in texts])}: {cause}")
    for read in READERS:
        if fabric := read(texts[0]):
            return fabric
    raise _known_mistake(texts) or TopologyError(f"{texts[0].origin}: {_KINDS}")


def _account_for_unused(parts: list[Part]) -> None:
    """Refuse a named file that gave nothing, and warn of the other parts that did, unless their host is known."""
    used = [part.text for part in parts if part.text.parsed]
    used_hosts = {text.host for text in used if text.host}
    unused = []
    for text, is_required in parts:
        if is_required and not text.parsed:
            cause = f"not of the same kind as {used[0].origin}; a document has one fabric"
            raise _known_mistake([text]) or TopologyError(f"{text.origin}: {cause}")
        if not text.parsed and text.host not in used_hosts:
            unused.append(text)
    if unused:
        mistake = _known_mistake(unused)
        example = f"; {mistake}" if mistake else ""
        warn(f"no part of the fabric came from {name_some([text.origin for text in unused])}{example}")


def _known_mistake(texts: Sequence[Text]) -> TopologyError | None:
    """The error for texts that hold a tool's complaint, or its output in a format that is not read."""
    for text in texts:
        if _LLDP_AS_TEXT.search(text.whole):
            return TopologyError(f"{text.origin}: run lldpctl with `-f json`")
        if '"lldp"' in text.whole:
            return TopologyError(f"{text.origin}: lldpctl's JSON is cut off, or has labels that are no hosts' names")
        for line in text.lines:
            if _TOOL_ERROR.search(line.text):
                return text.error(line, f"holds an error message, not a fabric: {line.text.strip()[:200]}")
    return None
