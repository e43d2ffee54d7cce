"""What ends each `--help`: examples of the command, or the exit statuses."""

OVERVIEW = """\
examples:
  gputopo show                        # this machine
  gputopo detect --out machine.json   # once per rank, under any launcher
  gputopo check machine.json

exit status:
  0    done; a machine without GPUs is a plain result
  1    `check` found an error, or `diff` a difference
  2    bad usage or input
  3    incomplete: a driver, a GPU, a rank or a host did not answer;
       what was learnt is in the output's name with .partial added
  4    a bug in gputopo
  130  interrupted
  141  standard output was closed

`gputopo COMMAND --help` gives a command's flags and examples.
"""

EXAMPLES = {
    "detect": [
        "gputopo detect --out machine.json",
        "gputopo detect --from topo.txt --assume gpu=A100-PCIe-80GB --out a100.json",
        "torchrun --nproc-per-node 8 -m topology.detect --out machine.json",
    ],
    "capture": ["gputopo capture --anonymize --out capture.tar.gz"],
    "collector": ["gputopo collector >collector.sh", "ssh node1 sh <collector.sh >node1.txt"],
    "merge": ["gputopo merge node1.xml node2.xml --fabric topology.conf --out both.json"],
    "select": ["gputopo select cluster.json --exclude 'node[07-09]' --healthy --out part.json"],
    "synth": [
        "gputopo synth --gpu H100-SXM --hosts 64 --fabric rail --out cluster.json",
        "gputopo synth --like machine.json --hosts 128 --out grown.json",
    ],
    "show": [
        "gputopo show cluster.json --tree",
        "gputopo show cluster.json --html cluster.html",
        "gputopo show cluster.json --host node21 --svg node21.svg",
    ],
    "specs": ["gputopo specs machine.json", "gputopo specs --gpu MI300X"],
    "cost": [
        "gputopo cost cluster.json --op all_reduce --size 256M --ranks 0-63",
        "gputopo cost --gpu H100-SXM --matmul 4096x4096x4096 --dtype bf16",
    ],
    "calibrate": ["gputopo calibrate two-hosts.json all_reduce.log --out calibrated.json"],
    "place": [
        "gputopo place cluster.json --mesh pp=2,dp=32,tp=8 --hostfile hosts",
        "gputopo place machine.json --pick 2",
    ],
    "check": [
        "gputopo check",
        "gputopo check cluster.json --expect order.json --format drain",
        "gputopo check --log nccl.log",
    ],
    "diff": ["gputopo diff machine.json"],
    "bind": ["gputopo bind --local-rank 1", "gputopo bind --keep-visible -- python train.py"],
    "export": [
        "gputopo export machine.json --to paddle --out paddle.json",
        "gputopo export cluster.json --to slurm --out slurm-topology.conf",
    ],
    "schema": ["gputopo schema >gputopo.schema.json"],
}


def examples_of(command: str) -> str:
    """The last section of a command's help."""
    return "examples:\n" + "".join(f"  {line}\n" for line in EXAMPLES[command])
