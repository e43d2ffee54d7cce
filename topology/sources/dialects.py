"""What a vendor tells the readers of formats that all vendors share, about its own words in them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from topology.model.link_types import LinkType
from topology.sources.facts import GpuFacts, Pair

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

SWITCH, CPU = "switch", "cpu"


class MatrixCell(NamedTuple):
    """One of a GPU's links in an hwloc matrix. `far_end` is another GPU, SWITCH or CPU."""

    far_end: GpuFacts | str
    gbyte_s: float


class HwlocDialect(NamedTuple):
    """How a vendor's GPUs look in hwloc's XML.

    Attributes:
        backends: The names of its OS devices, without their numbers.
        identify: Sets a GPU's UUID and the like, from the info elements of its OS devices.
        matrix: The name of the matrix of its links.
        read_links: Takes a GPU's row of that matrix. Notes on the GPU what it can, and returns the direct links.
        memory_key: The info that gives the memory in KiB, where it is not OpenCL's.
        sm_count_key: Likewise for the SMs.
        partition_backend: The backend that has an OS device for each partition of a GPU.
    """

    backends: tuple[str, ...]
    identify: Callable[[GpuFacts, Mapping[str, str]], None]
    matrix: str
    read_links: Callable[[GpuFacts, Sequence[MatrixCell]], list[Pair]]
    memory_key: str | None = None
    sm_count_key: str | None = None
    partition_backend: str | None = None


class NcclDialect(NamedTuple):
    """How a vendor's GPUs look in the topology file of NCCL, or of its own fork of NCCL.

    Attributes:
        describe: Fills in a GPU from its `gpu` element if that is this vendor's, and says whether it was.
        link_type: Its links.
        element: The name of their elements, where that is not their kind.
    """

    describe: Callable[[GpuFacts, "Element"], bool]
    link_type: LinkType
    element: str | None = None


class ReportDialect(NamedTuple):
    """How a vendor shows in PyTorch's, vLLM's and SGLang's environment reports.

    Attributes:
        mark: A pattern for the words that only a report on its stack has.
        model_prefixes: How its models' names begin. The longest match wins, so "" takes what no other vendor does.
        tool: The tool whose GPU indices the report shares.
        version_keys: For each field of `Software`, the report's keys for it.
        first_gpu_only: Where the report names only the first GPU: a pattern for what follows that name, and the
            warning to give.
    """

    mark: str
    model_prefixes: tuple[str, ...]
    tool: str
    version_keys: Mapping[str, tuple[str, ...]]
    first_gpu_only: tuple[str, str] | None = None


class FailureSign(NamedTuple):
    """A warning in NCCL's log that tells why a job stopped.

    Attributes:
        rule: The name of its finding.
        pattern: Is searched for in the name of the source file that warns, a space, and the warning.
        effect: What it does to the job.
        advice: What to try.
        only_after: A remark that the host must also have made, where the warning alone could mean anything.
        is_hosts_fault: Whether the cause is on the host that warns. If not, the finding is no error.
    """

    rule: str
    pattern: str
    effect: str
    advice: str
    only_after: str | None = None
    is_hosts_fault: bool = True


class LogDialect(NamedTuple):
    """How a vendor shows in the log of NCCL, or of its own fork of NCCL.

    Attributes:
        mark: A pattern for the start of messages that only its build prints.
        link_words: What the tree calls its GPUs' own links.
        read_links: Takes a GPU, one of those words, and the links of that word with NCCL's figures for them. Notes on
            the GPU what it can, and returns the direct links.
        gpudirect_advice: How to let NICs reach its GPUs' memory.
        multicast_advice: What to try where its switches should add up data, and NCCL says that they cannot.
        signs: The warnings that tell of failures of its own.
    """

    mark: str
    link_words: tuple[str, ...]
    read_links: Callable[[GpuFacts, str, Sequence[MatrixCell]], list[Pair]]
    gpudirect_advice: str
    multicast_advice: str | None = None
    signs: tuple[FailureSign, ...] = ()


class MatrixDialect(NamedTuple):
    """A vendor's words in the square table of distances that `nvidia-smi topo -m` made usual.

    Attributes:
        vendor: Whose GPUs it shows.
        source: The command that prints it. Its first word is the tool whose numbers the GPUs have.
        label: A pattern for a GPU's label. It has one number, or two for a card and its tile.
        links: For each cell that names a link between GPUs, the kind of its `Pair`. "NV#" stands for NV1, NV2, ...
        distances: Its own cells for PCIe distances, with nvidia-smi's for each. None says nothing of PCIe.
        marks: A pattern for what gives the tool away in a text, where no cell or legend does.
        diagonal: The cell between a device and itself.
        is_default: Whether a matrix that nothing else claims is taken as this one.
    """

    vendor: str
    source: str
    label: str = "GPU[0-9]{1,4}"
    links: Mapping[str, str] = {}
    distances: Mapping[str, str | None] = {}
    marks: str | None = None
    diagonal: str = "X"
    is_default: bool = False
