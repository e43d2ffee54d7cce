"""AMD's link type."""

from topology.model.link_types import LinkType

XGMI = LinkType(
    kind="xgmi",
    label="xGMI",
    latency_us=0.6,  # an estimate: what NCCL's tuning.cc charges a low-latency hop over NVLink
    route_kind="XGMI",
    route_rank=20,
    joins_gpus=True,
    relays=True,
    count_field="xgmi_links",
)
