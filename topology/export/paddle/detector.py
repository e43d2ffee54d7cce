"""A stand-in for the class by which Paddle detects a host."""

import json
from typing import Any

from topology.export.paddle.launched import detect_own_host, first_rank_here
from topology.export.paddle.machine import machine_of
from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError
from topology.model.files import FilePath, write_file


class SingleNodeTopology:
    """One host, with the interface and the keys of Paddle's class of this name. This does not need Paddle.

    Args:
        t: A document to describe. By default `detect` looks at this machine: at the GPUs that the process sees or,
            under Paddle's launcher, at those of the host's ranks, numbered as the ranks are.
        host: The name of the host to describe, where `t` has several.

    Attributes:
        machine: Empty until `detect` fills it. It has "hostname", "addr" and "port"; the CPUs' "sp_gflops" and
            "dp_gflops"; the RAM as "memory", in GB; PCIe's "bandwidth" in GB/s and "latency" in milliseconds;
            "device_type" and "device_type_full"; and "devices" and "links", in the units that `write` gives.
        json_object: None until `detect` has run, and then `machine` as JSON text.

    Raises:
        TopologyError: `t` is not a document.

    Example:
        >>> import topology
        >>> from topology.export.paddle import SingleNodeTopology
        >>> node = SingleNodeTopology(topology.synthesize("H100-SXM"))
        >>> node.detect()
        >>> node.machine["device_type_full"], node.machine["links"][0]["bandwidth"]
        ('GPU-NVIDIA H100 80GB HBM3', 450.0)
    """

    def __init__(self, t: Topology | None = None, host: str | None = None) -> None:
        if not isinstance(t, Topology | None):
            raise TopologyError(f"{t!r} is not a Topology; `topology.load` reads a file")
        self._t = t
        self._host = host
        self.machine: dict[str, Any] = {}
        self.json_object: str | None = None

    def detect(self) -> None:
        """Fill in `machine` and `json_object`.

        Raises:
            TopologyError: There is no GPU, or the document has several hosts and none was named.
            IncompleteError: The driver or a GPU did not answer.
            MissingFigureError: A GPU's memory or rates, or the bandwidth of a pair, is unknown.
        """
        self.machine = self._describe()
        self.json_object = json.dumps(self.machine, indent=4)

    def dump(self, output_path: FilePath) -> None:
        """Write `machine` as JSON. If `detect` has not run, it runs first.

        Args:
            output_path: The file to write.

        Raises:
            TopologyError: The file cannot be written, or `detect` fails.
        """
        if not self.machine:
            self.detect()
        write_file(output_path, [json.dumps(self.machine, indent=4), "\n"])

    def _describe(self) -> dict[str, Any]:
        if self._t is None:
            return machine_of(detect_own_host(), self._host, first_rank_here())
        require_complete(self._t)
        return machine_of(self._t, self._host)
