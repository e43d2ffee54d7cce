"""Telling the tasks of a Slurm step from Slurm's shells, which have much the same variables."""

import os
from collections.abc import Mapping

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's ids for batch and interactive shells, which are one process


def is_shell(environment: Mapping[str, str]) -> bool:
    """Whether Slurm started a lone shell: that of `sbatch`, of `salloc` or of `srun --pty`."""
    task = environment.get("SLURM_PROCID", "").strip()
    step = environment.get("SLURM_STEP_ID", "").strip()
    if not step:
        return task == "0"
    # From 26.05, Slurm prints the special ids signed: `salloc`'s shell has -6.
    if step.startswith("-") or (step.isdecimal() and float(step) >= _FIRST_SPECIAL_STEP):
        return True
    return task == "0" and _is_in_a_pty_shell(environment)


def _is_in_a_pty_shell(environment: Mapping[str, str]) -> bool:
    """Under `srun --pty bash`, only task 0 has the terminal, and the other tasks' shells have ended.

    The tasks of a further `srun` from that shell inherit its variable, but have no terminal.
    """
    if not environment.get("SLURM_PTY_PORT"):
        return False
    task = environment.get("SLURM_TASK_PID", "")
    if task == str(os.getpid()):  # every task is this very program
        return False
    try:
        return os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    except OSError:
        return True


def tasks_here(environment: Mapping[str, str]) -> str:
    """This host's entry in a list such as "2(x3),1", which gives three hosts two tasks each, and a fourth one."""
    try:
        hosts_before = int(environment["SLURM_NODEID"])
        for part in environment["SLURM_STEP_TASKS_PER_NODE"].split(","):
            tasks, _, hosts = part.rstrip(")").partition("(x")
            hosts_before -= int(hosts or 1)
            if hosts_before < 0:
                return str(int(tasks))
    except (KeyError, ValueError):
        pass
    return ""
