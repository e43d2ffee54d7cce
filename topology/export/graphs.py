"""The graph itself: GraphML and node-link JSON for networkx, and DOT for Graphviz."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from topology.model.document import Topology
from topology.model.graph import to_networkx
from topology.model.link_types import switch_types
from topology.model.names import printable

_COLOURS = {"gpu": "#cdeccd", "nic": "#cfe2f8", "cpu": "#f6e3b8", "net_switch": "#a9c9ee"}
_GPU_SWITCH_COLOUR = "#9fd69f"


def node_link(t: Topology) -> Iterator[str]:
    """The graph as JSON for networkx's `node_link_graph`."""
    graph = to_networkx(t)
    nodes = [{**attributes, "id": name} for name, attributes in graph.nodes(data=True)]
    edges = [{**found, "source": a, "target": b, "key": key} for a, b, key, found in graph.edges(keys=True, data=True)]
    yield json.dumps({"directed": False, "multigraph": True, "graph": {}, "nodes": nodes, "edges": edges}) + "\n"


def _scalars(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """GraphML has no null and no nesting, and XML no control characters."""
    scalars: dict[str, Any] = {}
    for key, value in attributes.items():
        if key == "id" or value in (None, (), [], ""):
            continue
        if isinstance(value, int | float):
            scalars[key] = value
        elif isinstance(value, str):
            scalars[key] = printable(value)
        else:
            scalars[key] = printable(json.dumps(value))
    return scalars


def graphml(t: Topology) -> Iterator[str]:
    """The graph as GraphML. Nested attributes become JSON strings."""
    import networkx

    source = to_networkx(t)
    graph: networkx.MultiGraph[str] = networkx.MultiGraph()
    graph.add_nodes_from((printable(name), _scalars(attributes)) for name, attributes in source.nodes(data=True))
    graph.add_edges_from((printable(a), printable(b), _scalars(found)) for a, b, found in source.edges(data=True))
    return (f"{line}\n" for line in networkx.generate_graphml(graph))


def _quoted(*lines: object) -> str:
    """Graphviz also reads HTML entities in a quoted label."""
    escaped = (
        printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines if line
    )
    return '"' + "\\n".join(escaped) + '"'


def dot(t: Topology) -> Iterator[str]:
    """The graph for Graphviz, with a box around each host."""
    graph = to_networkx(t)
    colours = _COLOURS | dict.fromkeys(switch_types(), _GPU_SWITCH_COLOUR)
    by_host: dict[str | None, list[str]] = {}
    for name, node in graph.nodes(data=True):
        label = _quoted(node.get("id") or name, node.get("product") or node.get("model"))
        colour = colours.get(node["kind"], "#eeeeee")
        by_host.setdefault(node.get("host"), []).append(f'  {_quoted(name)} [label={label}, fillcolor="{colour}"];\n')
    yield 'graph gputopo {\n  node [shape=box, style="filled,rounded"];\n'
    for number, (host, lines) in enumerate(by_host.items()):
        yield f"  subgraph cluster{number} {{\n  label={_quoted(host)};\n" if host else "  {\n"
        yield from lines
        yield "  }\n"
    for a, b, edge in graph.edges(data=True):
        rate = edge["bandwidth_gbyte_s"]
        rate_label = f"{rate:.4g} GB/s" if rate else None
        yield f"  {_quoted(a)} -- {_quoted(b)} [label={_quoted(edge['kind'], rate_label)}];\n"
    yield "}\n"
