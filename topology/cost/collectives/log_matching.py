"""Finding the ranks that an nccl-tests log ran on, and checking that it is of this hardware."""

from typing import NamedTuple

from topology.cost.collectives.plans import Plan, room_beyond_line_rate
from topology.hardware.catalogue import identify
from topology.hardware.fits import constant
from topology.model.cabling import match_names
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.sources.nccl_tests import Sweep

LARGE_BYTES = 16 << 20  # from here on a time says more of bandwidth than of latency
_LARGEST_SIZES_JUDGED = 3
_NAMELESS = "Graphics Device"  # what drivers call a GPU that is newer than they are


class Ratio(NamedTuple):
    """At one size, the measured time over the model's."""

    size_bytes: int
    factor: float


def ranks_of_log(t: Topology, sweep: Sweep) -> list[int]:
    """The ranks that a log ran on: the hosts of its names if the document has them all, or else the first ones."""
    by_host: dict[str, list[int]] = {}
    for rank in t.ranks:
        by_host.setdefault(rank.host, []).append(rank.index)
    count = sweep.ranks or len(t.ranks)
    first_ranks = list(range(min(count, len(t.ranks))))
    group = _listed_ranks(sweep, by_host) if sweep.listed_ranks == count else first_ranks

    if len(group) != count or count < 2:
        ran_on = f"{count} ranks"
        if len(sweep.devices) > 1:
            ran_on += f" on {len(sweep.devices)} hosts"
        ours = f"the document has {len(t.ranks)} on {len(by_host)}; calibrate a document of the hosts that it ran on"
        raise TopologyError(f"{sweep.origin}: is of other hardware, or of one GPU: it ran on {ran_on}, and {ours}")
    return group


def _listed_ranks(sweep: Sweep, by_host: dict[str, list[int]]) -> list[int]:
    """The ranks of the devices in the log's header."""
    matches = match_names(sweep.devices, by_host)
    all_named = len(matches) == len(sweep.devices)
    hosts = [matches[name] for name in sweep.devices] if all_named else list(by_host)

    group = []
    for host, devices in zip(hosts, sweep.devices.values()):
        own = by_host[host]
        if len(set(devices)) == len(devices) and max(devices) < len(own):
            group += [own[device] for device in devices]
        else:  # the numbers say nothing: a cgroup makes them all 0
            group += own[: len(devices)]
    return group


def check_hardware(sweep: Sweep, plan: Plan) -> None:
    """Refuse a log whose ranks, hosts or GPU model are not the group's."""
    profile = plan.profile
    if sweep.ranks and sweep.ranks != profile.ranks:
        raise TopologyError(f"{sweep.origin}: ran on {sweep.ranks} ranks, not on {profile.ranks}")
    if sweep.listed_ranks == sweep.ranks and len(sweep.devices) != profile.hosts:
        raise TopologyError(f"{sweep.origin}: ran on {len(sweep.devices)} hosts, not on {profile.hosts}")
    if not sweep.models:
        warn(f"{sweep.origin}: names no GPU, so it is taken on trust to be of this hardware")
    for model in sweep.models:
        if profile.gpu and not may_be(model, profile.gpu):
            raise TopologyError(f"{sweep.origin}: is of other hardware: it ran on {model}, not on {profile.gpu}")


def may_be(logged_model: str, gpu: str) -> bool:
    """Whether a log's name for a GPU may be that of this product or model."""
    if _NAMELESS in logged_model or logged_model == gpu:
        return True
    product = identify(logged_model)
    return product is not None and product.key == gpu


def check_rate(sweep: Sweep, plan: Plan, ratios: list[Ratio]) -> tuple[float, float]:
    """The bus bandwidth of a log's best large size in GB/s, as measured and as predicted.

    A log that is far slower than predicted draws a warning. One that beats the links' physical rates is refused.
    """
    best = min(ratios[-_LARGEST_SIZES_JUDGED:], key=lambda ratio: ratio.factor)
    bus_factor = plan.operation.bus_factor(plan.profile.ranks)
    expected_gbyte_s = best.size_bytes / plan.time_us(best.size_bytes) / 1000 * bus_factor
    reached_gbyte_s = expected_gbyte_s / best.factor
    if best.size_bytes < LARGE_BYTES:
        return reached_gbyte_s, expected_gbyte_s
    share_reached = 1 / best.factor
    figures = f"measured {reached_gbyte_s:.3g} GB/s, predicted {expected_gbyte_s:.3g}"

    if share_reached < constant("measured_far_below"):
        cause = "Has NCCL fallen back to TCP? " if plan.profile.islands > 1 else ""
        reach = "It is stored as measured, and slows this operation on all groups with the same kinds of link"
        warn(f"{sweep.origin}: far below what the links allow: {figures}. {cause}{reach}")
    elif reached_gbyte_s > (most_gbyte_s := plan.line_rate.gbyte_s * room_beyond_line_rate(plan) * bus_factor):
        figures = f"measured {reached_gbyte_s:.3g} GB/s, where these links cannot carry more than {most_gbyte_s:.3g}"
        raise TopologyError(f"{sweep.origin}: is of other hardware: {figures}")
    return reached_gbyte_s, expected_gbyte_s
