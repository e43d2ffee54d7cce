import pytest

from tests.support.machines import matrix
from topology import TopologyWarning, path


def uniform(gpus, cell):
    return matrix([f"GPU{n}" for n in range(gpus)], lambda a, b: cell)


@pytest.mark.parametrize(("gpus", "cell", "switched"), [(8, "NV12", 1), (4, "NV12", 1), (4, "NV6", 0), (4, "NV4", 0)])
def test_a_row_that_exceeds_a_gpus_links_means_a_switch(read, gpus, cell, switched):
    assert len(path(read(uniform(gpus, cell)), 0, 1).via) == switched


def test_one_degraded_gpu_behind_a_switch(read):
    t = read(matrix([f"GPU{n}" for n in range(4)], lambda a, b: "NV16" if 2 in (a, b) else "NV18"))
    assert [link.count for link in t.hosts[0].layout.switch_links.values()] == [18, 18, 16, 18]


def test_numa_is_an_attribute_and_not_a_place(read):
    tails = ["0-3\t0\t\tN/A", "0-3\t0\t\tN/A", "4-7\t1\t\tN/A"]
    t = read(matrix(["GPU0", "GPU1", "GPU2"], lambda a, b: "NODE" if a + b == 2 else "SYS", tails))
    assert (path(t, 0, 1).kind, path(t, 0, 2).kind, t.hosts[0].gpus[2].numa) == ("SYS", "NODE", (1,))


def test_a_matrix_that_fits_no_tree_gets_a_warning(read):
    with pytest.warns(TopologyWarning, match="fits no PCIe tree"):
        read(matrix(["GPU0", "GPU1", "GPU2"], lambda a, b: "SYS" if a + b == 2 else "PIX"))
