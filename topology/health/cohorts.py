"""Which hosts are compared with which. A cluster may have several kinds of host on purpose."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.layout import Layout

_SMALLEST_COHORT_SHARE = 0.1  # of the cluster; fewer hosts of one GPU model are strays, not a kind of their own


class _Kinds(NamedTuple):
    """A cluster's hosts by their GPUs. `strays` have none of the models of the first and largest cohort."""

    cohorts: list[list[Host]]
    strays: list[Host]


def cohorts(t: Topology) -> list[list[Host]]:
    """Group the hosts by their GPU models. The largest group takes in the few hosts whose GPUs are mixed or unknown."""
    return t.derive(_kinds).cohorts


def strays(t: Topology) -> Iterator[Finding]:
    """Report each of a few hosts that have other GPUs than the commonest. Its other differences follow."""
    groups, hosts = t.derive(_kinds)
    if len(groups[0]) < 2:
        return
    usual = _named(groups[0][0].layout)
    for host in hosts:
        yield Finding(
            severity="warning",
            rule="other-layout",
            host=host.name,
            device=None,
            evidence=f"its GPUs are {_named(host.layout)} where {len(groups[0])} other hosts have {usual}",
            effect="a job that spans both kinds runs at the slower one's pace",
            advice="keep it in a partition of its own, or check that it is the host that was meant",
        )


def gpu_models(layout: Layout) -> frozenset[str | None]:
    """The models of a layout's GPUs. None stands for those of unknown model."""
    return frozenset(gpu.product or gpu.model for gpu in layout.gpus)


def _named(layout: Layout) -> str:
    return " and ".join(sorted(filter(None, gpu_models(layout))))


def _kinds(t: Topology) -> _Kinds:
    hosts_by_models: dict[frozenset[str | None], list[Host]] = {}
    for host in t.hosts:
        hosts_by_models.setdefault(host.layout.derive(gpu_models), []).append(host)

    usual_models, *other_models = sorted(hosts_by_models, key=lambda models: -len(hosts_by_models[models]))
    fewest_hosts = max(2, _SMALLEST_COHORT_SHARE * len(t.hosts))
    kinds = _Kinds([hosts_by_models[usual_models]], [])
    for models in other_models:
        hosts = hosts_by_models[models]
        both_known = bool(models and usual_models) and None not in models | usual_models
        if len(hosts) >= fewest_hosts:
            kinds.cohorts.append(hosts)
        elif both_known and models.isdisjoint(usual_models):
            kinds.strays.extend(hosts)
        else:
            kinds.cohorts[0].extend(hosts)
    return kinds
