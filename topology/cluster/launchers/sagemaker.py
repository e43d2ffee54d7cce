"""SageMaker, which gives a process a list of hosts and the name of its own."""

import json
from collections.abc import Mapping
from pathlib import Path

from topology.model.errors import TopologyError

RESOURCE_CONFIG = Path("/opt/ml/input/config/resourceconfig.json")


def place(environment: Mapping[str, str]) -> dict[str, str]:
    """The rank, the size and rank 0's host, or nothing outside a training job.

    An image without SageMaker's toolkit has no SM_ variables, but only the file that they are made from.
    """
    try:
        if environment.get("SM_HOSTS") and environment.get("SM_CURRENT_HOST"):
            origin = "SM_HOSTS"
            hosts, own = json.loads(environment["SM_HOSTS"]), environment["SM_CURRENT_HOST"]
        elif environment.get("TRAINING_JOB_NAME") and RESOURCE_CONFIG.exists():
            origin = str(RESOURCE_CONFIG)
            config = json.loads(RESOURCE_CONFIG.read_bytes())
            hosts, own = sorted(config["hosts"]), config["current_host"]  # as text, as the toolkit does
        else:
            return {}
        if not isinstance(hosts, list):
            raise TypeError
        return {"rank": str(hosts.index(own)), "world_size": str(len(hosts)), "address": str(hosts[0])}
    except (OSError, ValueError, KeyError, TypeError):
        raise TopologyError(
            f"{origin} gives no JSON list of hosts with this one in it; pass --rank and --world-size"
        ) from None
