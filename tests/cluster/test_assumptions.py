import pytest

from tests.support.machines import BRIDGED, H100, matrix
from topology import TopologyError, TopologyWarning, assume, merge, path

TOPO = H100.smi()["topo -m"]


def test_a_bare_matrix_has_no_rates_until_a_model_is_assumed(read):
    bare = read(TOPO)
    assert (path(bare, 0, 1).bandwidth_gbyte_s, path(bare, 0, 1).needs) == (None, ("nvlink_gbyte_s",))
    t = assume(bare, gpu="h100-sxm")
    layout = t.hosts[0].layout
    assert (path(t, 0, 1).bandwidth_gbyte_s, layout.switch_links["gpu0"].basis) == (450, "assumed")
    assert (layout.gpus[0].peaks.basis, layout.gpus[0].model, layout.assumptions) == (
        "assumed",
        None,
        {"gpu": "H100-SXM"},
    )


def test_an_explicit_rate_comes_before_the_models(read):
    assert path(assume(read(TOPO), gpu="H100-SXM", nvlink_gbyte_s=10), 0, 1).bandwidth_gbyte_s == 180


def test_nothing_known_is_overridden(read):
    t = read(*H100.smi().values())
    with pytest.warns(TopologyWarning, match="not applied"):
        assert assume(t, gpu="B200", nvlink_gbyte_s=1) == t


def test_pcie_figures_fill_the_unknown_links(read):
    t = assume(read(BRIDGED.smi()["topo -m"]), pcie_gen=3, pcie_width=8)
    assert path(t, 0, 2).bandwidth_gbyte_s == pytest.approx(7.88, abs=0.01)


def test_a_host_without_nics_gets_one_per_gpu_or_as_many_as_asked(read):
    t = assume(merge(read(TOPO, hostname=name) for name in "ab"), gpu="H100-SXM")
    assert path(t, 0, 8).needs == ("nic_gbit_s",)
    assert len(assume(t, nic_gbit_s=400).hosts[0].nics) == 8
    t = assume(t, nic_gbit_s=200, nics_per_host=2, network="roce")
    assert [(nic.network, nic.basis) for nic in t.hosts[0].nics] == [("roce", "assumed")] * 2
    assert path(t, 3, 15)[:2] == ("NET", 25)


def test_compute_nics_overrides_the_choice(read):
    text = matrix(["GPU0", "NIC0", "NIC1"], lambda a, b: "PIX" if a + b == 1 else "SYS", nics=["near", "far"])
    t = merge(read(text, hostname=name) for name in "ab")
    assert "a/near" in path(t, 0, 1).via
    assert "a/far" in path(assume(t, compute_nics="f*"), 0, 1).via


@pytest.mark.parametrize(
    ("facts", "message"),
    [({"speed": 1}, "the keys are gpu"), ({"pcie_gen": 0}, "pcie_gen"), ({"gpu": "H100"}, "nearest are H100-SXM")],
)
def test_a_bad_assumption_is_refused(read, facts, message):
    with pytest.raises(TopologyError, match=message):
        assume(read(TOPO), **facts)
