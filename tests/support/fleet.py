"""Made-up H100 hosts that lack gputopo, and collecting from them through real parallel shells, on this machine.

fleet = Fleet(tmp_path, 64, {"node07": lost_gpu, "node31": unreachable})
evidence = fleet.pdsh()  # the file into which pdsh wrote
"""

import os
import shlex
import subprocess
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.fakes import clean_environment
from tests.support.machines import H100, Machine
from tests.support.sysfs import hgx
from topology.evidence.collector import script

RAM_KIB = 2_113_412_345
COLLECT = "echo $(base64 <collector.sh | tr -d '\\n') | base64 -d | sh"  # for shells that pass no standard input


@dataclass
class FakeHost:
    """A sound host of 8 H100s and 8 NICs of 400 Gbit/s. A fault is a function that changes one."""

    name: str
    number: int
    machine: Machine = field(default_factory=H100.but)
    ram_kib: int = RAM_KIB
    nics: dict = field(default_factory=dict)  # options of `Sysfs.rdma`, by the NIC's number
    gpu_files: dict = field(default_factory=dict)  # files of sysfs, by the GPU's number
    edits: list = field(default_factory=list)  # (options of nvidia-smi, a function from its output to another)
    reachable: bool = True
    lost_after_bytes: int | None = None

    def tree(self):
        tree = hgx(self.machine, lambda nic: {"guid": 8 * self.number + nic + 1} | self.nics.get(nic, {}))
        tree.write("/proc", meminfo=f"MemTotal: {self.ram_kib} kB")
        tree.write("/proc/sys/kernel", hostname=self.name, osrelease="6.8.0-60-generic")
        tree.write("/proc/sys/kernel/random", boot_id=uuid.uuid5(uuid.NAMESPACE_DNS, self.name))
        for gpu, files in self.gpu_files.items():
            tree.write(tree.links[f"/sys/bus/pci/devices/{self.machine.pci(gpu)}"], **files)
        return tree

    def smi(self):
        outputs = self.machine.but(serial=self.name).smi()
        for options, edit in self.edits:
            outputs[options] = edit(outputs[options])
        return outputs


def _in_part(mark, gpu, edit):
    """An edit of one GPU's part of an output, where each part starts with `mark`."""

    def edited(output):
        head, *parts = output.split(mark)
        parts[gpu] = edit(parts[gpu])
        return head + "".join(mark + part for part in parts if part)

    return edited


def lost_gpu(host):
    """The last GPU is on the bus, but the driver has lost it."""
    message = f"Unable to determine the device handle for GPU7: {host.machine.pci(7)}: Unknown Error\n"
    rest = SevenOfEight(serial=host.name).smi()
    host.edits += [(options, lambda _, output=output: message + output) for options, output in rest.items()]


class SevenOfEight(Machine):
    def __init__(self, serial):
        super().__init__(gpus=7, serial=serial)

    def numa(self, gpu):
        return gpu // 4


def nvlink_down(host):
    host.edits.append(("nvlink -s", _in_part(" (UUID", 2, lambda part: part.replace("26.562 GB/s", "<inactive>", 1))))

    def with_17_links(matrix):
        rows = [line.split("\t") for line in matrix.split("\n")]
        for other in {0, 1, 2, 3, 4, 5, 6, 7} - {2}:
            rows[3][other + 1] = rows[other + 1][3] = "NV17"
        return "\n".join("\t".join(row) for row in rows)

    host.edits.append(("topo -m", with_17_links))


def narrow_pcie(host):
    host.gpu_files[4] = {"current_link_width": 8}
    narrow = _in_part("<gpu id", 4, lambda part: part.replace("<current_link_width>16x", "<current_link_width>8x"))
    host.edits.append(("-q -x", narrow))


def nic_down(host):
    host.nics[3] = {"up": False}


def slow_nic(host):
    host.nics[5] = {"rate": 200}


def less_ram(host):
    host.ram_kib = RAM_KIB * 3 // 4


def other_driver(host):
    host.edits.append(("-q -x", lambda log: log.replace("580.65.06", "570.86.15")))


def unreachable(host):
    host.reachable = False


def connection_lost(host):
    host.lost_after_bytes = 1000


def dead_driver(host):
    message = "Failed to initialize NVML: Driver/library version mismatch\n"
    host.edits += [(options, lambda _: message) for options in host.machine.smi()]


def save_tree(tree, root):
    """Write a tree with relative links, as the kernel's are, so that a program that follows them stays inside."""
    folders = {os.path.dirname(path) for path in (*tree.files, *tree.links)}
    for folder in sorted(folders):
        os.makedirs(f"{root}{folder}", exist_ok=True)
    for path, content in tree.files.items():
        with open(f"{root}{path}", "wb") as file:
            file.write(content)
    for path, target in tree.links.items():
        relative = os.path.relpath(target, os.path.dirname(path)) if target.startswith("/") else target
        os.symlink(relative, f"{root}{path}")
    return root


def save_tool(folder, name, outputs):
    """A program that prints these outputs, by their options. For None it hangs."""
    cases = ""
    for options, output in outputs.items():
        action = "exec sleep 60" if output is None else f"printf %s {shlex.quote(output)}"
        cases += f"{shlex.quote(options)}) {action};;\n"
    save_program(folder / name, f'#!/bin/sh\ncase "$*" in\n{cases}*) exit 2;;\nesac\n')


# It stands first on the PATH, so that no machine is reached. It runs the command here, with that host's tools.
_SSH = """#!/bin/sh
while :; do
  case $1 in -[lopi]) shift 2 ;; -*) shift ;; *) break ;; esac
done
host=$1
shift
while [ "$1" = -o ]; do shift 2; done
export ROOT="${0%/bin/ssh}/$host"
[ -d "$ROOT" ] || { echo "ssh: connect to host $host port 22: No route to host" >&2; exit 255; }
export PATH="$ROOT/bin:$PATH"
if [ -f "$ROOT/lost-after" ]; then
  /bin/sh -c "$*" | head -c "$(cat "$ROOT/lost-after")"
  echo "Connection to $host closed by remote host." >&2
  exit 255
fi
exec /bin/sh -c "$*"
"""
# A host's `sh` gives a script on its standard input that host's root.
_SH = '#!/bin/sh\nexec /bin/sh -s "$ROOT"\n'


def save_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Fleet:
    """Hosts called node00, node01 and so on. `faults` has a function such as `lost_gpu` for some of their names."""

    def __init__(self, folder, count, faults=None):
        self.folder = Path(folder) / "fleet"
        self.names = [f"node{number:02}" for number in range(count)]
        save_program(self.folder / "bin/ssh", _SSH)
        (self.folder / "collector.sh").write_text(script())
        assert set(faults or ()) <= set(self.names)
        for number, name in enumerate(self.names):
            host = FakeHost(name, number)
            if faults and name in faults:
                faults[name](host)
            if host.reachable:
                root = save_tree(host.tree(), self.folder / name)
                save_tool(root / "bin", "nvidia-smi", host.smi())
                save_program(root / "bin/sh", _SH)
                if host.lost_after_bytes:
                    (root / "lost-after").write_text(str(host.lost_after_bytes))

    def run(self, command_line, name="collected.txt"):
        """Run shell in the folder of collector.sh, and return the file there that has both of its outputs."""
        path = self.folder / name
        search_path = f"{self.folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = clean_environment() | {"PATH": search_path, "HOME": str(self.folder), "LC_ALL": "C.UTF-8"}
        with path.open("wb") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "timeout": 600}
            subprocess.run(command_line, shell=True, cwd=self.folder, env=environment, check=False, **options)
        return path

    def pdsh(self, command=COLLECT, then="", name="collected.txt"):
        """Run a command on every host through pdsh. By default it is the collector. `then` may be "| dshbak -c"."""
        return self.run(f'pdsh -R ssh -f 4 -w {",".join(self.names)} "{command}" 2>&1 {then}', name)
