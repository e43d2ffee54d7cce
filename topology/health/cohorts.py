"""Which hosts are compared with which. A cluster may have several kinds of host on purpose."""

from topology.model.document import Topology
from topology.model.host import Host

_SMALLEST_COHORT_SHARE = 0.1  # of the cluster; fewer hosts of one GPU model are strays, not a kind of their own


def cohorts(t: Topology) -> list[list[Host]]:
    """Group the hosts by their GPU models. The largest group comes first, and takes in the strays."""
    models_by_layout = {}
    for layout_id, layout in t.layouts.items():
        models_by_layout[layout_id] = frozenset(gpu.product or gpu.model for gpu in layout.gpus)
    hosts_by_models: dict[frozenset[str | None], list[Host]] = {}
    for host in t.hosts:
        hosts_by_models.setdefault(models_by_layout[host.layout.id], []).append(host)

    largest, *others = sorted(hosts_by_models.values(), key=len, reverse=True)
    fewest_hosts = max(2, _SMALLEST_COHORT_SHARE * len(t.hosts))
    groups = [largest]
    for hosts in others:
        if len(hosts) >= fewest_hosts:
            groups.append(hosts)
        else:
            largest.extend(hosts)
    return groups
