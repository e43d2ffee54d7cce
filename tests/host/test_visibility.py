import pytest

from tests.support.machines import H100, MIG
from topology import TopologyWarning
from topology.host.visibility import visible_devices
from topology.sources.facts import GpuFacts

GPUS = [GpuFacts(index=n, vendor="nvidia", uuid=uuid) for n, uuid in enumerate(("GPU-aa1", "GPU-ab2", "GPU-c3"))]


@pytest.mark.parametrize(
    ("selection", "indices"),
    [
        (None, "012"),
        ("", ""),
        ("1,0", "10"),
        ("0,2,-1,1", "02"),
        (" 2 , 1x", "21"),
        ("0,7,1", "0"),
        ("1,1", ""),
        ("NoDevFiles", ""),
        ("GPU-c3,GPU-aa", "20"),
        ("GPU-c,GPU-a,GPU-ab", "2"),
        ("GPU-c3,0", "2"),
    ],
)
def test_cuda_visible_devices(selection, indices):
    environment = {} if selection is None else {"CUDA_VISIBLE_DEVICES": selection}
    assert visible_devices(GPUS, [], environment) == [f"gpu{n}" for n in indices]


@pytest.mark.parametrize("selection", [MIG.uuid("0/1", "MIG"), f"MIG-{MIG.uuid(0)}/2/0"])
def test_both_forms_of_a_mig_id_select_the_slice(detect, selection):
    assert [(r.gpu, r.partition) for r in detect(MIG, CUDA_VISIBLE_DEVICES=selection).ranks] == [("gpu0", "mig1")]


def test_ranks_follow_the_selection_and_the_graph_keeps_every_gpu(detect):
    t = detect(H100, CUDA_VISIBLE_DEVICES="5,4")
    assert ([rank.gpu for rank in t.ranks], len(t.hosts[0].gpus)) == (["gpu5", "gpu4"], 8)


def test_indices_of_mixed_models_get_a_warning():
    mixed = [GpuFacts(index=n, vendor="nvidia", model=model) for n, model in enumerate("AB")]
    with pytest.warns(TopologyWarning, match="PCI_BUS_ID"):
        visible_devices(mixed, [], {"CUDA_VISIBLE_DEVICES": "0"})
