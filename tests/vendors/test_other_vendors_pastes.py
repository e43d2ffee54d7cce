"""The other vendors' output as it comes: from other releases, from sick devices, and cut or reflowed in a paste."""

import pytest

import topology
from tests.support.clusters import found
from tests.support.fakes import gputopo
from tests.support.other_vendors import BUSES, ascend, ascend_a3, kunlunxin, npu_table, square
from topology import TopologyError, TopologyWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*is not in the catalogue")


def gpus(t):
    return t.hosts[0].gpus


def test_long_cells_of_the_shown_matrix_stay_apart(write):
    shown = gputopo("show", write(ascend_a3()[1]["npu-smi"]["info -t topo"])).stdout
    assert ["gpu0", "X", "SIO", *["HCCS_SW"] * 6] in [line.split() for line in shown.splitlines()]
