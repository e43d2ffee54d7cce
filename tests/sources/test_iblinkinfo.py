import pytest

from tests.sources.test_fabric import CABLES, NAMES, ends, records
from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, merge, read_fabric
from topology.model.cabling import Cabling

UP = "==( 4X        53.125 Gbps Active/  LinkUp)==>"
DOWN = '==(                Down/ Polling)==>             [  ] "" ( )'
ADAPTERS = [cable for cable in CABLES if cable[2] not in NAMES]


def lid(guid):
    return guid if guid in NAMES else 10 + [cable[2] for cable in ADAPTERS].index(guid)


def by_device(names=NAMES, lid=lid, adapters=True, switches=True):
    text = ""
    for switch, port, guid, about in ADAPTERS if adapters else ():
        text += f"CA: {about}:\n"
        text += f'      0x{guid:016x} {lid(guid):6} 1[  ] {UP} {lid(switch):6} {port}[  ] "{names[switch]}" ( )\n'
    for switch, name in names.items() if switches else ():
        text += f"Switch: 0x{switch:016x} {name}:\n      {lid(switch):6}   40[  ] {DOWN}\n"
        for _, port, far, about in (end for end in ends() if end[0] == switch):
            far_end = f'{about}[  ] "{names[far]}"' if far in names else f'1[  ] "{about}"'
            text += f"      {lid(switch):6} {port:4}[  ] {UP} {lid(far):6} {far_end} (Could be 12X )\n"
    return text


def by_line():
    """As -l prints it, but from the switches' side alone."""
    text = ""
    for switch, port, far, about in ends():
        far_end = f'{about}[  ] "{NAMES[far]}"' if far in NAMES else f'1[  ] "{about}"'
        text += f'0x{switch:016x} "{NAMES[switch]:>30}" {switch} {port}[  ] {UP}'
        text += f"  0x{far:016x} {lid(far)} {far_end} ( )\n"
    return text


@pytest.mark.parametrize(
    "text",
    [
        by_device(),
        by_device(lid=lambda guid: 0),
        by_device().replace("Switch:", "Switch"),
        by_line(),
        ("$ sudo iblinkinfo\n" + by_device() + "$ ").replace("\n", "\r\n  ").encode("utf-16"),
    ],
    ids=["default", "no subnet manager", "old headings", "-l", "pasted"],
)
def test_every_form_gives_the_fabric_of_ibnetdiscover(write, text):
    assert read_fabric(write(text)) == read_fabric(write(records()))


def test_a_hosts_cable_has_the_number_of_its_switchs_port(write):
    ports = read_fabric(write(by_device())).ports
    expected = {f"{guid:016x}": str(port) for _, port, guid, _ in ADAPTERS}
    assert ports
    assert all(port.switch_port == expected[port.guid] for port in ports)


def test_switches_of_one_name_are_told_apart_by_their_lids(write):
    unnamed = dict.fromkeys(NAMES, "Quantum-2 Mellanox Technologies")
    assert read_fabric(write(by_device(unnamed))).leaves("b") == {f"S-{n:016x}" for n in (1, 2)}
    assert read_fabric(write(by_device(unnamed, lid=lambda guid: 0))) == read_fabric(write(by_device(unnamed)))


def test_a_far_end_that_could_be_either_of_two_is_not_guessed(write):
    text = "".join(f'Switch: 0x{n} leaf:\n  0 1[  ] {UP} 0 {n}[  ] "spine" ( )\n' for n in (1, 2))
    text += f'CA: n1 mlx5_0:\n  0x9 0 1[  ] {UP} 0 7[  ] "leaf" ( )\n'
    with pytest.raises(TopologyError, match="use `iblinkinfo -l`"):
        read_fabric(write(text))


def test_the_switches_lines_alone_join_hosts_by_name(write, read):
    found = read_fabric(write(by_device(adapters=False)))
    assert ({port.guid for port in found.ports}, len(found.cables)) == ({None}, 2)
    with pytest.warns(TopologyWarning, match="storage"):
        t = merge([read(hgx(H100.but(gpus=2)), hostname="b")], found)
    ports = t.derive(Cabling).ports(t.hosts[0])
    assert {nic: port.switch for nic, port in ports.items()} == {"mlx5_0": "rail0", "mlx5_1": "rail1"}


def test_the_adapters_lines_alone_give_the_leaves_with_a_warning(write):
    with pytest.warns(TopologyWarning, match="lacks the ports of rail0, rail1"):
        assert read_fabric(write(by_device(switches=False))).leaves("b") == {"rail0", "rail1"}


@pytest.mark.parametrize(
    ("printed", "gbit_s"),
    [
        ("4X 2.5 Gbps", 10),
        ("4X 10.0 Gbps (FDR10)", 40),
        ("4X 14.0625 Gbps", 56),
        ("1X 25.78125 Gbps", 25),
        ("2X 106.25 Gbps", 200),
        ("4X 212.5 Gbps", 800),
        ("4X undefined (7)", None),
    ],
)
def test_a_rate_is_the_one_that_the_adapter_reports(write, printed, gbit_s):
    text = f'Switch: 0x1 leaf:\n  1 1[  ] ==( {printed} Active/  LinkUp)==>  2 1[  ] "n1 mlx5_0" ( )\n'
    assert read_fabric(write(text)).ports[0].rate_gbit_s == gbit_s


@pytest.mark.parametrize(
    ("text", "cause"),
    [(by_device()[:-25], "cut off"), (by_device().partition("\n")[2], "input0:1: a port without the heading")],
    ids=["end", "start"],
)
def test_a_cut_output_is_refused(write, text, cause):
    with pytest.raises(TopologyError, match=cause):
        read_fabric(write(text))
