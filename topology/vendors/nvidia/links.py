"""NVIDIA's link types."""

from topology.model.link_types import LinkType, SwitchType

NVSWITCH = SwitchType("nvswitch", "NVSwitch")
NVLINK = LinkType(
    kind="nvlink",
    label="NVLink",
    plural="NVLinks",
    latency_us=0.6,  # what NCCL's tuning.cc charges a low-latency hop
    route_kind="NV",
    route_rank=10,
    joins_gpus=True,
    switch=NVSWITCH,
    counted=True,
    same_to_cpu=True,  # as on POWER9
    count_field="nvlinks",
    down_field="nvlinks_down",
)
C2C = LinkType(kind="c2c", label="C2C", latency_us=NVLINK.latency_us, route_kind="C2C", route_rank=30)
