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
_OTHER_COLOUR = "#eeeeee"


def node_link(t: Topology) -> Iterator[str]:
    """The graph as JSON for networkx's `node_link_graph`."""
    graph = to_networkx(t)
    nodes = [{**attributes, "id": name} for name, attributes in graph.nodes(data=True)]
    edges = []
    for source, target, key, attributes in graph.edges(keys=True, data=True):
        edges.append({**attributes, "source": source, "target": target, "key": key})
    yield json.dumps({"directed": False, "multigraph": True, "graph": {}, "nodes": nodes, "edges": edges}) + "\n"


def _scalars(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as GraphML can hold them: it has no null and no nesting, and XML no control characters."""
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
    for name, attributes in source.nodes(data=True):
        graph.add_nodes_from([(printable(name), _scalars(attributes))])
    for a, b, attributes in source.edges(data=True):
        graph.add_edges_from([(printable(a), printable(b), _scalars(attributes))])
    return (f"{line}\n" for line in networkx.generate_graphml(graph))


def _quoted(*lines: object) -> str:
    """A quoted DOT string of these lines, without the empty ones."""
    escaped = []
    for line in lines:
        if line:
            text = printable(line).replace("\\", "\\\\").replace('"', '\\"')
            escaped.append(text.replace("&", "&amp;"))  # Graphviz also reads HTML entities in a quoted label
    return '"' + "\\n".join(escaped) + '"'


def _dot_node(name: str, node: Mapping[str, Any]) -> str:
    label = _quoted(node.get("id") or name, node.get("product") or node.get("model"))
    kind = node["kind"]
    colour = _GPU_SWITCH_COLOUR if kind in switch_types() else _COLOURS.get(kind, _OTHER_COLOUR)
    return f'  {_quoted(name)} [label={label}, fillcolor="{colour}"];\n'


def _dot_edge(a: str, b: str, edge: Mapping[str, Any]) -> str:
    gbyte_s = edge["bandwidth_gbyte_s"]
    rate = f"{gbyte_s:.4g} GB/s" if gbyte_s else None
    return f"  {_quoted(a)} -- {_quoted(b)} [label={_quoted(edge['kind'], rate)}];\n"


def dot(t: Topology) -> Iterator[str]:
    """The graph for Graphviz, with a box around each host."""
    graph = to_networkx(t)
    nodes_by_host: dict[str | None, list[str]] = {}  # the network's switches are under None
    for name, node in graph.nodes(data=True):
        nodes_by_host.setdefault(node.get("host"), []).append(_dot_node(name, node))

    yield 'graph gputopo {\n  node [shape=box, style="filled,rounded"];\n'
    for number, (host, nodes) in enumerate(nodes_by_host.items()):
        if host:
            # Graphviz draws a box only around a subgraph whose name starts with "cluster".
            yield f"  subgraph cluster{number} {{\n  label={_quoted(host)};\n"
        else:
            yield "  {\n"
        yield from nodes
        yield "  }\n"
    for a, b, edge in graph.edges(data=True):
        yield _dot_edge(a, b, edge)
    yield "}\n"
