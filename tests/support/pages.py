"""Documents to draw, and reading a page in a browser."""

import topology
from topology.model.document import with_hosts
from topology.model.fabric import Cable, Fabric, Port, Switch


def pick(tab, end):
    """Open the host of an end such as "node0/gpu3", and click the device."""
    host, device = end.split("/")
    tab.click(f'.cell[title="{host}"]')
    tab.click(f'#diagram [data-id="{device}"] rect')


def rows_of(tab, table):
    """A table's rows by their first cell, each as its cells by their headings."""
    head, *rows = tab.eval_on_selector_all(
        f"{table} tr", "rows => rows.map((row) => [...row.cells].map((cell) => cell.innerText))"
    )
    return {row[0]: dict(zip(head[1:], row[1:])) for row in rows}


def about(tab):
    """What the page says of the open host, by label."""
    return dict(zip(tab.locator("#about dt").all_inner_texts(), tab.locator("#about dd").all_inner_texts()))


def on_fabric(fabric):
    """A cluster that has each of a fabric's hosts."""
    alike = topology.synthesize("H100-SXM", len(fabric.hosts))
    hosts = [host.replace(name=name) for host, name in zip(alike.hosts, fabric.hosts)]
    return topology.merge([with_hosts(alike, hosts)], fabric=fabric)


def three_tiers(pods, leaves_per_pod, spines_per_pod, cores):
    """A fat tree with two hosts on each leaf."""
    cables, ports = [], []
    for pod in range(pods):
        leaves = [f"pod{pod}-leaf{number}" for number in range(leaves_per_pod)]
        for leaf in leaves:
            ports += [Port(switch=leaf, host=f"{leaf}-host{number}") for number in range(2)]
        for spine in (f"pod{pod}-spine{number}" for number in range(spines_per_pod)):
            cables += [Cable(a=leaf, b=spine, rate_gbit_s=400) for leaf in leaves]
            cables += [Cable(a=spine, b=f"core{number}", rate_gbit_s=400) for number in range(cores)]
    names = sorted({end for cable in cables for end in (cable.a, cable.b)})
    return Fabric(switches=[Switch(id=name) for name in names], cables=cables, ports=ports)
