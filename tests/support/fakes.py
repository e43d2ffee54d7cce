"""Environments in which a process finds a made-up machine's NVML or nvidia-smi."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
DETECT = [sys.executable, "-m", "topology.detect"]
_FOREIGN = re.compile(
    r"(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)|\w+_VISIBLE_DEVICES|(MASTER|SLURM|OMPI|PMIX?|PADDLE|GPUTOPO|ROCM|NCCL)_\w+"
    r"|JOB_COMPLETION_INDEX|(FLUX|PALS|JSM|MV2|MVP|LWS|PET|SM|SKYPILOT)_\w+"
)


def clean_environment():
    """This process's, less what a job or a user's settings would add."""
    return {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}


def gputopo(*arguments, env=None, **options):
    command = [sys.executable, "-m", "topology", *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    return subprocess.run(command, env=env or clean_environment(), check=False, **options)


class Fakes:
    def __init__(self, folder):
        self._folder = Path(folder)

    def _library(self, old_driver):
        folder = self._folder / ("old" if old_driver else "new")
        if not folder.exists():
            folder.mkdir()
            flags = ["-shared", "-fPIC", "-O1", *["-DOLD_DRIVER"] * old_driver]
            source = Path(__file__).with_name("fake_nvml.c")
            subprocess.run([os.environ.get("CC", "cc"), *flags, "-o", folder / "libnvidia-ml.so.1", source], check=True)
        return folder

    def environment(self, machine, *, nvml=True, smi=None, **variables):
        """`smi` maps options to their output, or to None for a hang. Calls are logged in $SMI_LOG."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        if nvml:
            (folder / "nvml").write_bytes(machine.nvml())
        cases = "".join(
            f"{shlex.quote(options)}) {'sleep 60' if output is None else f'printf %s {shlex.quote(output)}'};;\n"
            for options, output in (machine.smi() | (smi or {})).items()
        )
        tool = folder / "nvidia-smi"
        tool.write_text(f'#!/bin/sh\necho "$*" >>"$SMI_LOG"\ncase "$*" in\n{cases}*) exit 2;;\nesac\n')
        tool.chmod(0o755)
        (folder / "calls").touch()
        return clean_environment() | {
            "LD_LIBRARY_PATH": str(self._library(machine.old_driver)),
            "FAKE_NVML": str(folder / "nvml"),
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
            "SMI_LOG": str(folder / "calls"),
            **{name: str(value) for name, value in variables.items()},
        }
