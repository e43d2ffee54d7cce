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

# NVIDIA's tools print the signalling rate, which is above the data rate by no single factor.
_NVLINK_DATA_RATES = {25.781: 25.0, 26.562: 25.0, 53.125: 50.0, 14.062: 14.0625}


def nvlink_gbyte_s(printed: float) -> float:
    """The data rate of one link, from the rate that NVML or nvidia-smi gives for it."""
    for signalling_rate, data_rate in _NVLINK_DATA_RATES.items():
        if abs(signalling_rate - printed) < 0.01:
            return data_rate
    return printed
