"""The graph itself: GraphML and node-link JSON for networkx, and DOT for Graphviz. All are written as they go."""

import html
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, starmap
from typing import Any

from topology.model.document import Topology
from topology.model.graph import Edge, edges_of, nodes_of
from topology.model.link_types import switch_types
from topology.model.names import printable

_COLOURS = {"gpu": "#cdeccd", "nic": "#cfe2f8", "cpu": "#f6e3b8", "net_switch": "#a9c9ee"}
_GPU_SWITCH_COLOUR = "#9fd69f"
_OTHER_COLOUR = "#eeeeee"
_XML_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def node_link(t: Topology) -> Iterator[str]:
    """The graph as JSON for networkx's `node_link_graph`."""
    yield '{"directed": false, "multigraph": true, "graph": {}, "nodes": ['
    yield from _json_items({**attributes, "id": name} for name, attributes in nodes_of(t))
    yield '], "edges": ['
    yield from _json_items(
        {**edge.attributes, "source": edge.a, "target": edge.b, "key": key} for edge, key in _keyed(t)
    )
    yield "]}\n"


def _json_items(items: Iterable[object]) -> Iterator[str]:
    separator = ""
    for item in items:
        yield separator + json.dumps(item)
        separator = ", "


def _keyed(t: Topology) -> Iterator[tuple[Edge, int]]:
    """Each edge with networkx's key: how many came before it between the same two nodes."""
    for _, edges in groupby(edges_of(t), key=lambda edge: edge.a.rpartition("/")[0]):
        earlier: Counter[frozenset[str]] = Counter()
        for edge in edges:
            ends = frozenset((edge.a, edge.b))
            yield edge, earlier[ends]
            earlier[ends] += 1


def _scalars(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as GraphML can hold them: it has no null and no nesting, and XML no control characters."""
    scalars: dict[str, Any] = {}
    for key, value in attributes.items():
        if value is None or key == "id" or value in ((), [], ""):
            continue
        if isinstance(value, int | float):
            scalars[key] = value
        elif isinstance(value, str):
            scalars[key] = printable(value)
        else:
            scalars[key] = printable(json.dumps(value))
    return scalars


def graphml(t: Topology) -> Iterator[str]:
    """The graph as GraphML. Nested attributes become JSON strings.

    Attributes must be declared before the graph, so that is gone through twice, and never held.
    """
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    keys: dict[tuple[str, str, type], str] = {}
    for element, _, scalars in _graphml_elements(t):
        for name, value in scalars.items():
            if (element, name, type(value)) not in keys:
                key = keys[element, name, type(value)] = f"d{len(keys)}"
                yield f'  <key id="{key}" for="{element}" attr.name="{name}" attr.type="{_XML_TYPES[type(value)]}" />\n'
    yield '  <graph edgedefault="undirected">\n'
    for element, names, scalars in _graphml_elements(t):
        opening = " ".join(f'{attribute}="{_xml_text(name)}"' for attribute, name in names.items())
        data = "".join(
            f'      <data key="{keys[element, name, type(value)]}">{_xml_text(value)}</data>\n'
            for name, value in scalars.items()
        )
        yield f"    <{element} {opening}>\n{data}    </{element}>\n"
    yield "  </graph>\n</graphml>\n"


def _graphml_elements(t: Topology) -> Iterator[tuple[str, dict[str, str], dict[str, Any]]]:
    """Each element's tag, the names that it has as XML attributes, and its data."""
    for node in nodes_of(t):
        yield "node", {"id": printable(node.name)}, _scalars(node.attributes)
    for edge in edges_of(t):
        yield "edge", {"source": printable(edge.a), "target": printable(edge.b)}, _scalars(edge.attributes)


def _xml_text(value: object) -> str:
    if isinstance(value, str):
        return html.escape(value).encode("ascii", "xmlcharrefreplace").decode()
    return str(value).lower()  # XML spells its booleans so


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
    yield 'graph gputopo {\n  node [shape=box, style="filled,rounded"];\n'
    by_host = groupby(nodes_of(t), key=lambda node: node.attributes.get("host"))  # the network's switches have none
    for number, (host, nodes) in enumerate(by_host):
        if host:
            # Graphviz draws a box only around a subgraph whose name starts with "cluster".
            yield f"  subgraph cluster{number} {{\n  label={_quoted(host)};\n"
        else:
            yield "  {\n"
        yield from starmap(_dot_node, nodes)
        yield "  }\n"
    yield from starmap(_dot_edge, edges_of(t))
    yield "}\n"
