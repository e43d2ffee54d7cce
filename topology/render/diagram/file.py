"""The diagram that `show --svg` writes."""

from collections.abc import Iterator

from topology.health import check
from topology.model.document import Topology
from topology.render import summary
from topology.render.diagram.drawing import svg_file
from topology.render.diagram.fabric import draw_fabric
from topology.render.diagram.host import draw_host
from topology.render.marks import marks_of


def chunks(t: Topology, host_name: str | None = None) -> Iterator[str]:
    """The SVG of the named host. Without a name it is of the fabric, or else of a host of the commonest layout."""
    if host_name is None and t.fabric and t.fabric.switches:
        return svg_file(draw_fabric(t), summary.headline(t))
    host = summary.groups_of(t)[0].hosts[0] if host_name is None else t.host(host_name)
    findings = [finding for finding in check(t) if finding.host == host.name]
    return svg_file(draw_host(host.layout, marks_of(findings, host.layout)), host.name)
