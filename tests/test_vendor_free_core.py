"""Outside `topology/vendors/`, the code names no vendor, nor a vendor's link, tool or variable.

Comments and docstrings may cite them as examples.
"""

import ast
import re

import pytest

from tests.support.fakes import ROOT
from topology.vendors import VENDORS

PACKAGE = ROOT / "topology"
CORE = [file for file in sorted(PACKAGE.rglob("*")) if file.relative_to(PACKAGE).parts[0] != "vendors"]

# Beside the words that the vendors' records themselves give.
TOOLS_AND_PRODUCTS = "nvml smi rsmi rocminfo kfd hip rocr gfx sm_ xid mig hopper blackwell ampere cdna geforce"

# A cloud, a maker of CPUs, the "MxNxK" of a matmul, Mellanox's part numbers, and a kind of colour.
OTHER_MEANINGS = {"aws", "intel", "mx", "mt", "hsl"}

# Names that releases have stored or published, and that are therefore kept, wherever they are used.
KEPT_NAMES = re.compile(r"nvlink[_ -]domain|rack_nvlink|c2c_gbyte_s", re.IGNORECASE)

KEPT_IN_FILE = {
    # Stored fields, and a published node name.
    "model/devices.py": "nvlinks nvlinks_down xgmi_links",
    "model/host.py": "cuda rocm",
    "model/fabric.py": "nvlink",
    "model/graph.py": "nvlink/",
    "sources/fabric/tiers.py": "nvlink= blocks_are_nvlink",
    "sources/fabric/slurm.py": "blocks_are_nvlink",
    "sources/fabric/clouds.py": "blocks_are_nvlink",
    "sources/fabric/lldp.py": "blocks_are_nvlink",
    "cluster/attach_fabric.py": "block.nvlink",
    # Other programs' words: Kubernetes labels, torch's name for any GPU, NCCL's name for any switch,
    # aiconfigurator's field, and a maker of CPUs.
    "sources/fabric/kubernetes.py": "nvidia blocks_are_nvlink",
    "cluster/gather/running.py": "cuda",
    "export/meshes.py": "cuda",
    "export/torch/inductor.py": "cuda",
    "sources/nccl_log/tree_facts.py": "NVS",
    "export/aiconfigurator.py": "sm_version sm_(",
    "measuring/probing/with_torch.py": "cuda version.hip",
    "measuring/probing/with_paddle.py": "cuda",
    "hardware/cpus.py": "AuthenticAMD",
}


def vendors_words():
    words = set(TOOLS_AND_PRODUCTS.split())
    for vendor in VENDORS.values():
        words.add(vendor.name)
        if vendor.toolkit:
            words.add(vendor.toolkit.field)
        for link_type in vendor.link_types:
            words.update((link_type.kind, link_type.route_kind.lower()))
            if link_type.switch:
                words.add(link_type.switch.kind)
    return words - OTHER_MEANINGS


def code_of(file):
    """A file without its comments and docstrings."""
    source = file.read_text()
    if file.suffix != ".py":
        return re.sub(r"(?s:/\*.*?\*/)|(?<!:)//.*", "", source)
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def vendors_words_in(code, kept=""):
    code = KEPT_NAMES.sub("", code)
    for name in sorted(kept.split(), key=len, reverse=True):
        code = re.sub(re.escape(name), "", code, flags=re.IGNORECASE)
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", code).lower()
    patterns = (r"sm_(?![a-z])" if word == "sm_" else rf"{word}s?(?![a-z])" for word in vendors_words())
    return sorted(set(re.findall(rf"(?<![a-z])(?:{'|'.join(patterns)})", parted)))


def test_the_core_names_no_vendor():
    found = {}
    for file in CORE:
        name = str(file.relative_to(PACKAGE))
        if file.suffix in (".py", ".js", ".css") and (
            words := vendors_words_in(code_of(file), KEPT_IN_FILE.get(name, ""))
        ):
            found[name] = words
    assert found == {}


def test_the_core_imports_no_vendors_folder():
    folders = "|".join(VENDORS)
    assert [file for file in CORE if file.suffix == ".py" and re.search(rf"vendors\.({folders})", code_of(file))] == []


def test_no_vendor_imports_another():
    for name in VENDORS:
        fork = VENDORS[name].readers().fork  # whose stack, and so whose folder, builds on its parent's
        others = "|".join(VENDORS.keys() - {name, fork.parent if fork else name})
        for file in (PACKAGE / "vendors" / name).rglob("*.py"):
            assert not re.search(rf"vendors\.({others})", code_of(file)), file


@pytest.mark.parametrize(
    "code", ["gpu.vendor == 'amd'", "is_amd", "overNvlink()", "'NVSwitch'", "kind == 'NV18'", "'sm_90'", "'gfx942'"]
)
def test_the_search_sees_a_vendor_however_it_is_spelled(code):
    assert vendors_words_in(code)


def test_every_exception_is_still_needed():
    for name, kept in KEPT_IN_FILE.items():
        for word in kept.split():
            assert word.lower() in code_of(PACKAGE / name).lower(), (name, word)
