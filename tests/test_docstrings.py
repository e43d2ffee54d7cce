"""Every name without an underscore says what it is, and what users call has an example that runs."""

import ast
import doctest
import inspect
import re
from importlib import import_module

import pytest

import topology
from tests.support.fakes import ROOT

EXPORTS = {
    "topology.export": "dumps chunks",
    "topology.export.paddle": "write to_cluster install SingleNodeTopology",
    "topology.export.torch": "runtime_estimator install_mesh_costs",
    "topology.export.galvatron": "write",
    "topology.export.cluster_info": "cluster_info cluster_key",
    "topology.export.meshes": "to_device_mesh to_process_mesh",
}
PUBLIC = {name: getattr(topology, name) for name in topology.__all__}
for module, names in EXPORTS.items():
    PUBLIC |= {f"{module}.{name}": getattr(import_module(module), name) for name in names.split()}

FILES = sorted((ROOT / "topology").rglob("*.py"))
NEED_TORCH = (
    "topology.cluster.gather.running",
    "topology.export.meshes",
    "topology.export.torch.dtensor",
    "topology.export.torch.inductor",
    "topology.measuring.running",
)


def modules_with_examples():
    for file in FILES:
        if ">>> " in file.read_text() and file.name != "over_ray.py":  # tests/cluster/test_ray.py has a cluster for it
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            yield pytest.param(name, marks=pytest.mark.full) if name in NEED_TORCH else name


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS)
    assert (failed, attempted > 0) == (0, True)


def test_everything_public_has_an_example():
    assert [name for name, thing in PUBLIC.items() if ">>> " not in thing.__doc__] == []


def test_every_argument_of_a_public_function_is_explained():
    unexplained = []
    for name, function in PUBLIC.items():
        if inspect.isfunction(function):
            for parameter in inspect.signature(function).parameters:
                if not re.search(rf"(?m)^ +\**(\w+, )*{parameter}(, \w+)*:", function.__doc__):
                    unexplained.append(f"{name}({parameter})")
    assert unexplained == []


def test_every_module_and_every_name_that_it_offers_has_a_docstring():
    lacking = []
    for file in FILES:
        tree = ast.parse(file.read_text())
        if not ast.get_docstring(tree):
            lacking.append(str(file.relative_to(ROOT)))
        for node in tree.body:
            is_offered = isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
            if is_offered and not ast.get_docstring(node):
                lacking.append(f"{file.relative_to(ROOT)}: {node.name}")
    assert lacking == []
