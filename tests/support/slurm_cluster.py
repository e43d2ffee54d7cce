"""A real Slurm of two nodes, nodeA and nodeB, that lives in namespaces of its own. It needs root."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import topology
from tests.support.fakes import ROOT, clean_environment
from topology import export


@contextmanager
def running_slurm(more=""):
    """Gives the prefix of a command that runs in the cluster, and its slurm.conf.

    Its topology.conf is our own export. `more` is shell code that runs in its folder before the daemons start.
    """
    t = topology.synthesize("H100-SXM", hosts=2, fabric="leaf-spine", hosts_per_leaf=1)
    tree = export.dumps(t, "slurm").replace("node0", "nodeA").replace("node1", "nodeB")
    with tempfile.TemporaryDirectory() as name, open(Path(name, "log"), "w") as log:
        Path(name).chmod(0o755)
        Path(name, "topology.conf").write_text(tree)
        Path(name, "more.sh").write_text(more)
        spaces = ["--net", "--uts", "--mount", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command = ["unshare", *spaces, "sh", ROOT / "tests/support/slurm.sh"]
        with subprocess.Popen(command, cwd=name, env=clean_environment(), stdout=log, stderr=log) as daemons:
            try:
                for _ in range(300):
                    if Path(name, "ready").exists() or daemons.poll() is not None:
                        break
                    time.sleep(0.1)
                assert Path(name, "ready").exists(), Path(name, "log").read_text()
                yield ["nsenter", "-t", str(daemons.pid), "--net", "--uts"], f"{name}/slurm.conf"
            finally:
                daemons.kill()
