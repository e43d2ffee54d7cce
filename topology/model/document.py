"""The document: one host or a whole cluster, in one format."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from topology.model.calibration import Calibration
from topology.model.errors import IncompleteError, TopologyError
from topology.model.fabric import Fabric
from topology.model.host import Host, Problem
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.ranks import Rank, name_spans, ranks_of
from topology.model.record import Record
from topology.model.vocabulary import FIRST_VERSION, Version

MAX_WORLD_SIZE = 1 << 24


class Topology(Record):
    """Hosts, the layouts they share, and the network. With no fabric, one non-blocking network is assumed."""

    format: Literal["gputopo"] = "gputopo"
    version: Version = FIRST_VERSION
    world_size: Annotated[int, Field(gt=0, le=MAX_WORLD_SIZE)] | None = None
    layouts: dict[str, Layout]
    hosts: Annotated[tuple[Host, ...], Field(min_length=1)]
    fabric: Fabric | None = None
    calibrations: tuple[Calibration, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _share_layouts(cls, data: Any) -> Any:
        """In a file, hosts name their layouts; in memory, they hold them."""
        if not isinstance(data, dict) or not isinstance(data.get("layouts"), dict):
            return data
        layouts = {key: _layout(raw) for key, raw in data["layouts"].items()}
        hosts = data.get("hosts")
        if isinstance(hosts, list | tuple):
            hosts = [_with_layout(host, layouts) for host in hosts]
        return {**data, "layouts": {layout.id: layout for layout in layouts.values()}, "hosts": hosts}

    @model_validator(mode="after")
    def _is_consistent(self) -> "Topology":
        if name := _repeated([host.name for host in self.hosts]):
            raise ValueError(f"two hosts are called {name[0]}")
        ranks = self._launcher_ranks()
        if rank := _repeated(ranks):
            raise ValueError(f"rank {rank[0]} appears twice")
        if ranks and max(ranks) >= (self.world_size or 0):
            raise ValueError(f"rank {max(ranks)} is outside a world of size {self.world_size}")
        return self

    def _launcher_ranks(self) -> list[int]:
        return [p.rank for host in self.hosts for p in host.processes if p.rank is not None]

    @cached_property
    def ranks(self) -> tuple[Rank, ...]:
        """One entry per GPU or partition in use, ordered by launcher rank."""
        return ranks_of(self.hosts)

    def _gaps(self) -> list[range]:
        """One host's file of a large job lacks nearly every rank, so they are not listed one by one."""
        bounds = [-1, *sorted(self._launcher_ranks()), self.world_size or 0]
        return [range(low + 1, high) for low, high in pairwise(bounds) if high > low + 1]

    @cached_property
    def missing_ranks(self) -> tuple[int, ...]:
        return tuple(chain.from_iterable(self._gaps()))

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """What did not answer. Empty for a complete result."""
        found = [problem.replace(host=host.name) for host in self.hosts for problem in host.problems]
        if gaps := self._gaps():
            found.append(Problem(kind="ranks", message=f"missing {name_spans(gaps)}"))
        return tuple(found)

    @cached_property
    def _host_by_name(self) -> dict[str, Host]:
        return {host.name: host for host in self.hosts}

    def host(self, name: str) -> Host:
        try:
            return self._host_by_name[name]
        except KeyError:
            known = name_some([host.name for host in self.hosts])
            raise TopologyError(f"no host is called {name!r}; there are {known}") from None


def assemble(hosts: Iterable[Host], **fields: Any) -> Topology:
    """A document of these hosts, in which equal layouts are one object."""
    layouts: dict[str, Layout] = {}
    sharing = []
    for host in hosts:
        layout = layouts.setdefault(host.layout.id, host.layout)
        sharing.append(host if layout is host.layout else host.replace(layout=layout))
    version = format_version(layouts.values())
    return Topology.model_construct(version=version, layouts=layouts, hosts=tuple(sharing), **fields)


def format_version(layouts: Iterable[Layout]) -> int:
    """The oldest version of the document that can hold these layouts."""
    return max((layout.format_version for layout in layouts), default=FIRST_VERSION)


def with_hosts(t: Topology, hosts: Iterable[Host]) -> Topology:
    """The same document with other hosts."""
    kept = {field: getattr(t, field) for field in Topology.model_fields.keys() - {"version", "hosts", "layouts"}}
    return assemble(hosts, **kept)


def require_complete(t: Topology, remedy: str = "") -> None:
    if t.problems:
        raise IncompleteError(f"incomplete: {name_some([str(p) for p in t.problems], 3)}{remedy}")


def _repeated(values: list[Any]) -> list[Any]:
    return [] if len(set(values)) == len(values) else [Counter(values).most_common(1)[0][0]]


_recent_layouts: list[tuple[object, Layout]] = []


def _layout(raw: object) -> Layout:
    """Thousands of per-host files repeat a few layouts, and comparing is far cheaper than validating."""
    if isinstance(raw, Layout):
        return raw
    for seen, layout in _recent_layouts:
        if seen == raw:
            return layout
    layout = Layout.model_validate(raw)
    _recent_layouts[:] = [
        (layout.model_dump(mode="json", exclude_defaults=True), layout),
        *_recent_layouts[:15],
    ]
    return layout


def _with_layout(host: Any, layouts: dict[str, Layout]) -> Any:
    if not isinstance(host, dict) or not isinstance(key := host.get("layout"), str):
        return host
    if key not in layouts:
        raise ValueError(f"host {host.get('name')} has the layout {key}, which the document lacks")
    return {**host, "layout": layouts[key]}
