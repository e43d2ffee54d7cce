"""The rules that keep the package quick to start and easy to follow."""

import re
import subprocess
import sys

import topology
from tests.support.fakes import ROOT
from tests.support.machines import H100

LAYERS = [
    "model",
    "system",
    "hardware",
    "sources",
    "vendors",
    "evidence",
    "host",
    "routing",
    "cluster",
    "cost",
    "placement",
    "measuring",
    "health",
    "export",
    "render",
    "cli",
]


def test_a_folder_imports_only_from_those_above_it():
    upward = [
        f"{file.relative_to(ROOT)} imports {used}"
        for position, layer in enumerate(LAYERS)
        for file in (ROOT / "topology" / layer).rglob("*.py")
        for used in re.findall(r"from topology(?:\.| import )(\w+)", file.read_text())
        if used not in LAYERS[: position + 1]
    ]
    assert upward == []


def test_detect_imports_nothing_heavy(fakes):
    command = [sys.executable, "-X", "importtime", "-m", "topology.detect"]
    imports = subprocess.run(command, env=fakes.environment(H100), capture_output=True, text=True, check=True).stderr
    assert "pynvml" in imports
    assert (
        re.findall(r"\| +(networkx|rich|torch|paddle|numpy|yaml|mpi4py|charset_normalizer)$", imports, re.MULTILINE)
        == []
    )


def test_every_public_name_is_there_and_documented():
    assert sorted(topology._HOMES) == sorted(topology.__all__)
    assert [name for name in topology.__all__ if not getattr(topology, name).__doc__] == []
