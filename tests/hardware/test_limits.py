import json

import paddle
import pytest

import topology
from tests.support.fakes import clean_environment, gputopo
from topology import Gpu, TopologyError, TopologyWarning, limits, matmul_time_us
from topology.hardware.catalogue import architecture, catalogue, identify, vendor_of
from topology.hardware.datasheets import checked
from topology.hardware.peaks import derived_peaks, rates_from_clocks, tensor_ops

# Export models, whose fp64 is cut, and the B300, whose rates on 10.3 are themselves inferred.
CUT_DOWN = {("H800-SXM", "fp64"), ("H800-PCIe", "fp64"), ("B300", "int8")}


@pytest.mark.parametrize("name", ["H100-SXM", "h100 sxm", "NVIDIA H100 80GB HBM3", "10de:2330", "0x2330"])
def test_a_product_is_found_by_key_name_or_id(name):
    assert limits(name).name == "H100-SXM"


def test_a_name_is_never_matched_by_a_part_of_it():
    assert (limits("NVIDIA GH200 480GB").name, limits("NVIDIA H200").name) == ("GH200-96GB", "H200-SXM")
    for name, hint in (("NVIDIA RTX A1000", "nearest"), ("A100", "A100-SXM-40GB"), ("zzzzzzzz", "specs --list")):
        with pytest.raises(TopologyError, match=hint):
            limits(name)


def test_every_datasheet_is_in_the_catalogue(shared):
    for sheet in json.loads((shared / "reference/datasheets.json").read_text()):
        names = (*sheet["driver_names"], *sheet["pci_device_ids"], sheet["product"])
        assert {limits(name).memory_gbyte_s for name in names} == {sheet["memory_gb_s"]}


@pytest.mark.parametrize(
    "product", [p for p in catalogue().products if p.mhz and p.rate_class != "capped"], ids=lambda p: p.key
)
def test_per_sm_rates_and_clocks_alone_give_the_datasheet(product):
    arch = architecture(product.arch)
    vector = rates_from_clocks(arch.vector_ops, product.sm_count, product.mhz)
    for listed, derived in (
        (product.vector_tflops, vector),
        (
            product.tensor_tflops,
            rates_from_clocks(
                tensor_ops(arch, product.rate_class), product.sm_count, product.tensor_mhz or product.mhz
            ),
        ),
    ):
        for dtype, peak in listed.items():
            if dtype == "fp64" and listed is product.tensor_tflops and product.tensor_mhz:
                derived = rates_from_clocks(arch.tensor_ops, product.sm_count, product.mhz)  # rated at the vector clock
            if (product.key, dtype) not in CUT_DOWN:
                assert derived[dtype] == pytest.approx(peak, rel=0.03), dtype


def test_the_limits_of_an_h100():
    h100 = limits("H100-SXM")
    assert [h100.tflops("fp32"), h100.tflops("fp32", tensor_cores=False), h100.memory_gbyte_s] == [494.5, 67, 3350]
    assert [h100.fma_per_cycle("fp16"), h100.fma_per_cycle("fp16", tensor_cores=False)] == [2048, 256]
    assert (h100.shared_memory_bytes, h100.shared_memory_per_block_bytes) == (228 << 10, 227 << 10)
    assert h100.shared_memory_gbyte_s == pytest.approx(132 * 128 * 1.98)


def test_cut_down_parts_are_not_given_their_capabilitys_rate():
    assert [limits(name).fma_per_cycle("bf16") for name in ("H20", "L40", "L40S", "RTX-4090")] == [512, 256, 512, 256]
    assert limits("H800-SXM").fma_per_cycle("fp64", tensor_cores=False) == 2


@pytest.mark.parametrize(
    ("gpu", "dtype", "message"),
    [
        ("A100-SXM-80GB", "fp8", "has no fp8"),
        ("P100-SXM2-16GB", "fp16", "tensor_cores=False"),
        ("T4", "int3", "not a dtype"),
    ],
)
def test_a_missing_dtype_is_a_clear_error(gpu, dtype, message):
    with pytest.raises(TopologyError, match=message):
        limits(gpu).tflops(dtype)


def test_paddles_dtypes():
    assert [limits("B200").tflops(d) for d in (paddle.bfloat16, paddle.float32, paddle.float8_e4m3fn)] == [
        2250,
        1125,
        4500,
    ]


@pytest.mark.full
def test_torchs_dtypes():
    import torch

    assert [limits("B200").tflops(d) for d in (torch.half, torch.float8_e5m2, torch.int8)] == [2250, 4500, 4500]


def test_a_mig_slice_gets_its_share():
    whole, part = limits("A100-PCIe-80GB"), limits("NVIDIA A100 80GB PCIe MIG 1g.10gb")
    assert (part.sm_count, part.memory_gbyte_s, part.basis) == (14, whole.memory_gbyte_s / 8, "derived")
    assert part.tflops("bf16") == pytest.approx(312 * 14 / 108)


def test_a_site_adds_and_corrects_entries(monkeypatch, write):
    added = {"key": "X1", "names": ["Acme X1"], "arch": "sm_90", "memory_gib": 8, "memory_gbyte_s": 9}
    entries = [added | {"vector_tflops": {"fp32": 3}}, {"key": "h100-sxm", "tensor_tflops": {"bf16": 800}}]
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(write(json.dumps({"products": entries}))))
    assert (limits("acme x1").tflops("fp32"), limits("H100-SXM").tflops("bf16"), limits("H100-SXM").tflops("fp16")) == (
        3,
        800,
        989.5,
    )
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(write(json.dumps({"products": [{"key": "T4", "memory_gb": 1}]}))))
    with pytest.raises(TopologyError, match="input1: not a valid catalogue: T4: memory_gb"):
        limits("T4")


def test_a_site_adds_an_architecture_from_which_a_new_gpus_rates_are_derived(monkeypatch, write):
    future = {"arch": "sm_130", "generation": "blackwell", "cores_per_sm": 128}
    future |= {"vector_ops": {"fp32": 256}, "tensor_ops": {"bf16": 8192}}
    future |= {"shared_kib_per_sm": 256, "shared_kib_per_block": 255}
    product = {"key": "X2", "arch": "sm_130", "memory_gib": 8, "memory_gbyte_s": 900, "sm_count": 100}
    product |= {"vector_tflops": {"fp32": 50}, "tensor_tflops": {"bf16": 1600}}
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(write(json.dumps({"architectures": [future], "products": [product]}))))
    unlisted = Gpu(id="gpu0", vendor="nvidia", arch="sm_130", sm_count=100, max_sm_mhz=2000)
    assert derived_peaks(unlisted).tensor_tflops["bf16"] == pytest.approx(100 * 2000e6 * 8192 / 1e12, abs=0.5)
    assert matmul_time_us("X2", 8192, 8192, 8192) > 2 * 8192**3 / 1600e6


def test_a_mistyped_generation_is_named(monkeypatch, write):
    site = {"architectures": [{"arch": "sm_90", "generation": "Hopper"}]}
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(write(json.dumps(site))))
    with pytest.warns(TopologyWarning, match="'Hopper' is none of .*hopper"):
        limits("H100-SXM")


def test_specs_prints_a_models_limits():
    assert json.loads(gputopo("specs", "--gpu", "mi355x", "--json").stdout)["tensor_tflops"]["fp4"] == 10066.3
    assert "228 KiB" in gputopo("specs", "--gpu", "H200-SXM").stdout


@pytest.mark.parametrize(
    ("name", "sms"),
    [
        ("h100-sxm mig 1g.10gb", 16),
        ("H100-SXM MIG 3g.40gb", 60),
        ("H100-SXM MIG 7g.80gb", 132),
        ("A100-SXM-80GB MIG 7g.80gb", 98),
        ("RTX-PRO-6000-Server MIG 1g.24gb", 46),
    ],
)
def test_a_mig_slice_has_the_sms_that_the_driver_lists(name, sms):
    assert limits(name).sm_count == sms


@pytest.mark.parametrize(
    "name",
    ["RTX-4090 MIG 1g.10gb", "MI300X MIG 1g.10gb"]
    + [f"H100-SXM MIG {profile}" for profile in ("9g.999gb", "7g.1gb", "5g.10gb", "9c.1g.10gb")],
)
def test_an_impossible_slice_is_refused(name):
    with pytest.raises(TopologyError, match="no MIG slice"):
        limits(name)


def test_a_sites_entry_takes_over_the_names_that_it_lists(write, monkeypatch):
    own = {"key": "OURS", "names": ["NVIDIA H100 80GB HBM3"], "arch": "sm_90", "memory_gib": 80}
    own |= {"memory_gbyte_s": 2000, "vector_tflops": {"fp32": 50}}
    file = write(json.dumps({"products": [own, {"key": "l40s", "memory_gbyte_s": 800}]}))
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(file))
    assert identify("NVIDIA H100 80GB HBM3", "10de:2330", 132).key == "OURS"
    assert (identify("L40S").key, identify("L40S").sources[-1]) == ("L40S", "the site's catalogue")
    assert "OURS" in gputopo("specs", "--list", env=clean_environment() | {"GPUTOPO_CATALOGUE": str(file)}).stdout


def test_a_stored_gpu_costs_the_same_under_any_catalogue(monkeypatch, write, tmp_path):
    def stored():
        topology.save(topology.synthesize("H100-SXM"), tmp_path / "stored.json")
        return cost()

    def cost():
        return matmul_time_us(topology.load(tmp_path / "stored.json").hosts[0].gpus[0], 4096, 4096, 1024)

    site = str(write(json.dumps({"products": [{"key": "H100-SXM", "sm_count": 100, "mhz": 1000}]})))
    shipped = stored()
    monkeypatch.setenv("GPUTOPO_CATALOGUE", site)
    assert cost() == shipped
    own = stored()
    monkeypatch.delenv("GPUTOPO_CATALOGUE")
    assert cost() == own != shipped


def test_true_is_no_rate(monkeypatch, write):
    site = {"products": [{"key": "T4", "memory_gbyte_s": True}]}
    monkeypatch.setenv("GPUTOPO_CATALOGUE", str(write(json.dumps(site))))
    with pytest.raises(TopologyError, match="memory_gbyte_s"):
        limits("T4")


def test_the_shipped_entries_are_valid_and_need_no_conversion():
    known = catalogue()
    for entry in (*known.architectures, *known.products):
        assert repr(checked(type(entry), entry._asdict())) == repr(entry)
    assert all(vendor_of(product) for product in known.products)
