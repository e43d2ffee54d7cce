"""NVLink domains that a driver reports, beside those that a fabric's blocks give."""

import pytest

from tests.support.clusters import with_host, with_part
from topology import Fabric, merge, synthesize
from topology.model.fabric import Block
from topology.model.storage import dumps, loads

NAMES = ("node0", "node1", "node2")


def rack(reported):
    return synthesize("GB200", 3, 4, nvlink_domain_hosts=3 if reported else 1)


def block(name):
    return Fabric(blocks=[Block(name=name, hosts=NAMES)])


def domains(t):
    return [host.nvlink_domain for host in t.hosts]


@pytest.mark.parametrize(("reported", "left"), [(True, "domain0"), (False, None)])
def test_a_new_fabric_takes_away_only_the_domains_that_the_old_one_gave(reported, left):
    first = loads(dumps(merge([rack(reported)], block("domain0"))).encode(), "stored")
    assert domains(first) == ["domain0"] * 3
    assert merge([first]) == first
    assert domains(merge([first], Fabric(unplaced=NAMES))) == [left] * 3


def test_a_host_that_reports_no_domain_joins_its_blocks_unless_it_failed_to():
    t = with_host(rack(True), 0, lambda host: host.replace(nvlink_domain=None))
    assert domains(merge([t], block("rack1"))) == ["domain0"] * 3
    failed = with_part(t, 0, "gpus", "gpu0", fabric_state="failed")
    assert domains(merge([failed], block("rack1"))) == [None, "domain0", "domain0"]
