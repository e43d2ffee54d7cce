"""The document: one host or a whole cluster, in one format."""

import operator
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field, model_validator

from topology.model.bounds import MAX_WORLD_SIZE
from topology.model.devices import Gpu
from topology.model.errors import IncompleteError, TopologyError
from topology.model.host import Host, Problem
from topology.model.later import later
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.ranks import Rank, name_spans, ranks_of
from topology.model.record import Record
from topology.model.versions import FIRST_VERSION, Since, version_of_fields
from topology.model.vocabulary import Version

if TYPE_CHECKING:
    from topology.model.calibration import Calibration
    from topology.model.fabric import Fabric
    from topology.model.measurements import Measurement
else:
    Calibration = later("topology.model.calibration", "Calibration")
    Fabric = later("topology.model.fabric", "Fabric")
    Measurement = later("topology.model.measurements", "Measurement")

_RECENT_LAYOUTS_KEPT = 16

_T = TypeVar("_T")


class Topology(Record):
    """The description of one host or a whole cluster: its hosts, the layouts that they share, and the network.

    `discover`, `read`, `merge`, `synthesize` and `load` return one. It is immutable.

    Attributes:
        format: Always "gputopo".
        version: The oldest version of the format that can hold it.
        world_size: The number of processes that the launcher started, or None outside a job.
        layouts: The devices and links of each kind of host, by the layout's id.
        hosts: The hosts, of which there is at least one.
        fabric: The network between the hosts. Without it, one non-blocking network is assumed.
        calibrations: Corrections to the costs of collectives, fitted to benchmark logs.
        measurements: Timings of links and collectives, the oldest first.

    Example:
        >>> import topology
        >>> cluster = topology.synthesize("H100-SXM", hosts=2)
        >>> len(cluster.hosts), len(cluster.layouts), len(cluster.ranks)
        (2, 1, 16)
    """

    format: Literal["gputopo"] = "gputopo"
    version: Version = FIRST_VERSION
    world_size: Annotated[int, Field(gt=0, le=MAX_WORLD_SIZE)] | None = None
    layouts: dict[str, Layout]
    hosts: Annotated[tuple[Host, ...], Field(min_length=1)]
    fabric: Fabric | None = None
    calibrations: tuple[Calibration, ...] = ()
    measurements: Annotated[tuple[Measurement, ...], Since(2)] = ()

    @model_validator(mode="before")
    @classmethod
    def _share_layouts(cls, data: Any) -> Any:
        """In a file, hosts name their layouts; in memory, they hold them."""
        if not isinstance(data, dict) or not isinstance(data.get("layouts"), dict):
            return data
        layouts = {key: _validated_layout(raw) for key, raw in data["layouts"].items()}
        hosts = data.get("hosts")
        if isinstance(hosts, list | tuple):
            hosts = [_with_layout(host, layouts) for host in hosts]
        layouts_by_id = {layout.id: layout for layout in layouts.values()}
        return {**data, "layouts": layouts_by_id, "hosts": hosts}

    @model_validator(mode="after")
    def _is_consistent(self) -> "Topology":
        repeated_name = _most_repeated([host.name for host in self.hosts])
        if repeated_name is not None:
            raise ValueError(f"two hosts are called {repeated_name}")
        ranks = self._launcher_ranks()
        repeated_rank = _most_repeated(ranks)
        if repeated_rank is not None:
            raise ValueError(f"rank {repeated_rank} appears twice")
        if ranks and max(ranks) >= (self.world_size or 0):
            raise ValueError(f"rank {max(ranks)} is outside a world of size {self.world_size}")
        return self

    def _launcher_ranks(self) -> list[int]:
        ranks = []
        for host in self.hosts:
            for process in host.processes:
                if process.rank is not None:
                    ranks.append(process.rank)
        return ranks

    @cached_property
    def ranks(self) -> tuple[Rank, ...]:
        """One entry for each GPU or partition in use, in the order of the launcher's ranks.

        Example:
            >>> import topology
            >>> rank = topology.synthesize("H100-SXM", hosts=2).ranks[9]
            >>> rank.host, rank.gpu
            ('node1', 'gpu1')
        """
        return ranks_of(self.hosts)

    def _missing_spans(self) -> list[range]:
        """The runs of consecutive ranks that are missing.

        One host's file of a large job lacks nearly every rank, so they are not listed one by one.
        """
        spans = []
        expected = 0
        for rank in sorted(self._launcher_ranks()):
            if rank > expected:
                spans.append(range(expected, rank))
            expected = rank + 1
        if self.world_size and self.world_size > expected:
            spans.append(range(expected, self.world_size))
        return spans

    @cached_property
    def missing_ranks(self) -> tuple[int, ...]:
        """The launcher's ranks, below `world_size`, that no host of the document has.

        Example:
            >>> import topology
            >>> topology.synthesize("H100-SXM", hosts=2).missing_ranks
            ()
        """
        return tuple(chain.from_iterable(self._missing_spans()))

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """The drivers, GPUs and ranks that did not answer. It is empty for a complete result.

        Example:
            >>> import topology
            >>> topology.read("examples/matrix.txt").problems
            ()
        """
        problems = []
        for host in self.hosts:
            for problem in host.problems:
                problems.append(problem.replace(host=host.name))
        if missing := self._missing_spans():
            problems.append(Problem(kind="ranks", message=f"missing {name_spans(missing)}"))
        return tuple(problems)

    @cached_property
    def _host_by_name(self) -> dict[str, Host]:
        return {host.name: host for host in self.hosts}

    def host(self, name: str) -> Host:
        """Look a host up by its name.

        Args:
            name: The host's name in this document.

        Returns:
            The host.

        Raises:
            TopologyError: No host has that name.

        Example:
            >>> import topology
            >>> len(topology.synthesize("H100-SXM", hosts=2).host("node1").gpus)
            8
        """
        try:
            return self._host_by_name[name]
        except KeyError:
            known = name_some([host.name for host in self.hosts])
            raise TopologyError(f"no host is called {name!r}; there are {known}") from None

    def gpu(self, rank: int) -> Gpu:
        """Look up the GPU that a rank uses, as `limits` and `matmul_cost` take it.

        Args:
            rank: The rank's index.

        Returns:
            The whole GPU. If the rank has only a part of it, `ranks[rank].partition` names that.

        Raises:
            TopologyError: There is no such rank.

        Example:
            >>> import topology
            >>> gpu = topology.synthesize("H100-SXM", hosts=2).gpu(9)
            >>> gpu.id, gpu.product
            ('gpu1', 'H100-SXM')
        """
        found = self.ranks[rank_index(self, rank)]
        return next(gpu for gpu in self.host(found.host).gpus if gpu.id == found.gpu)


def has_host(t: Topology, name: str) -> bool:
    """Whether a document has a host of this name. Its measurements may name others, of which it is a part."""
    return name in t._host_by_name


def rank_index(t: Topology, rank: int) -> int:
    """A user's rank number as a plain index of `t.ranks`. Anything else is refused."""
    try:
        index = operator.index(rank)
    except TypeError:
        raise TopologyError(f"{rank!r} is not a rank number") from None
    if not 0 <= index < len(t.ranks):
        raise TopologyError(f"there is no rank {index}: the document has {len(t.ranks)} GPUs in use")
    return index


def assemble(hosts: Iterable[Host], **fields: Any) -> Topology:
    """Make a document of these hosts, in which equal layouts are one object. Nothing is validated again."""
    layouts: dict[str, Layout] = {}
    sharing_hosts = []
    for host in hosts:
        shared_layout = layouts.setdefault(host.layout.id, host.layout)
        if shared_layout is not host.layout:
            host = host.replace(layout=shared_layout)
        sharing_hosts.append(host)
    t = Topology.model_construct(layouts=layouts, hosts=tuple(sharing_hosts), **fields)
    return t.replace(version=format_version(t))


def format_version(t: Topology) -> int:
    """The oldest version of the format that can hold this document."""
    # Hosts share their layouts, each of which remembers its own version.
    beside_layouts = version_of_fields(t, skip=("layouts", "layout"))
    return max([beside_layouts, *(layout.format_version for layout in t.layouts.values())])


def with_hosts(t: Topology, hosts: Iterable[Host]) -> Topology:
    """The same document with other hosts."""
    kept_fields = Topology.model_fields.keys() - {"version", "hosts", "layouts"}
    return assemble(hosts, **{field: getattr(t, field) for field in kept_fields})


def with_problem(t: Topology, problem: Problem) -> Topology:
    """The document with a problem of the whole job, which its first host holds."""
    first, *others = t.hosts
    return with_hosts(t, [first.replace(problems=(*first.problems, problem)), *others])


def require_complete(t: Topology, remedy: str = "") -> None:
    """Raise `IncompleteError` if anything did not answer. `remedy` is appended to the message."""
    if t.problems:
        messages = [str(problem) for problem in t.problems]
        raise IncompleteError(f"incomplete: {name_some(messages, 3)}{remedy}")


def _most_repeated(values: list[_T]) -> _T | None:
    """The value that occurs most often, or None if no value occurs twice."""
    if len(set(values)) == len(values):
        return None
    value, _ = Counter(values).most_common(1)[0]
    return value


class _SeenLayout(NamedTuple):
    """A layout as a file holds it, and the record that it was validated into."""

    as_json: dict[str, Any]
    layout: Layout


_recent_layouts: list[_SeenLayout] = []  # the newest first


def _validated_layout(raw: object) -> Layout:
    """The record for a layout's JSON.

    Thousands of per-host files repeat a few layouts, and comparing is far cheaper than validating.
    """
    if isinstance(raw, Layout):
        return raw
    for seen in _recent_layouts:
        if seen.as_json == raw:
            return seen.layout
    layout = Layout.model_validate(raw)
    newest = _SeenLayout(layout.model_dump(mode="json", exclude_defaults=True), layout)
    _recent_layouts[:] = [newest, *_recent_layouts][:_RECENT_LAYOUTS_KEPT]
    return layout


def _with_layout(host: Any, layouts: dict[str, Layout]) -> Any:
    """A host's JSON with its layout in place of the layout's key. Anything else is left for pydantic to judge."""
    if not isinstance(host, dict):
        return host
    key = host.get("layout")
    if not isinstance(key, str):
        return host
    if key not in layouts:
        raise ValueError(f"host {host.get('name')} has the layout {key}, which the document lacks")
    return {**host, "layout": layouts[key]}
