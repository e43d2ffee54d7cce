"""The hosts that others are held to."""

from collections import Counter
from collections.abc import Iterable

from topology.health.cohorts import cohorts, gpu_models
from topology.model.document import Topology, require_complete
from topology.model.errors import IncompleteError, TopologyError, warn
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.layout import Layout


class Expectation:
    """One expected host for each model of GPU in a document: the first of its commonest layout.

    Attributes:
        t: That document, which also holds any readings.
    """

    def __init__(self, t: Topology) -> None:
        if not isinstance(t, Topology):
            raise TopologyError(f"the expectation must be a Topology, as `load` or `synthesize` gives, not {t!r}")
        try:
            require_complete(t.replace(world_size=None))  # one rank's file describes its host well enough
        except IncompleteError as error:
            raise TopologyError(f"the expectation must be of sound hosts, but it is {error}") from None
        self.t = t
        self._hosts = [_typical(hosts) for hosts in cohorts(t)]

    def for_layout(self, layout: Layout) -> Host:
        """The expected host with the same model of GPU or, if there is none, that of the commonest model."""
        models = layout.derive(gpu_models)
        alike = [host for host in self._hosts if models & host.layout.derive(gpu_models)]
        with_gpus = [host for host in self._hosts if host.layout.gpus]
        return (alike or with_gpus or self._hosts)[0]

    def warn_if_faulty(self, own_findings: Iterable[Finding]) -> None:
        """Say so if `check` finds an error in an expected host itself: others would be held to too little."""
        names = {host.name for host in self._hosts}
        for finding in own_findings:
            if finding.severity == "error" and finding.host in names:
                part = f"{finding.host}/{finding.device}" if finding.device else finding.host
                warn(f"the expected host is not sound, and may ask too little of others: {part}: {finding.evidence}")
                return


def _typical(hosts: list[Host]) -> Host:
    hosts = [host for host in hosts if host.layout.gpus] or hosts  # a login host is nobody's pattern
    ((layout_id, _),) = Counter(host.layout.id for host in hosts).most_common(1)
    return next(host for host in hosts if host.layout.id == layout_id)


def is_synthetic(layout: Layout) -> bool:
    """Whether `synthesize` made it. Its CPUs and the shape of its PCIe tree are then nobody's order."""
    return "synthetic" in layout.assumptions
