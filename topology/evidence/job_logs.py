"""A job's NCCL log as evidence of hardware: the tree that it prints under NCCL_DEBUG_SUBSYS=GRAPH."""

import io
from collections import defaultdict
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.names import name_some
from topology.sources.dialects import LogDialect
from topology.sources.facts import Facts
from topology.sources.nccl_log.messages import Scanner
from topology.sources.nccl_log.reading import LogReader
from topology.sources.nccl_log.tree_facts import facts_of
from topology.sources.nccl_log.tree_lines import START
from topology.vendors import VENDORS

_HOW_TO_PRINT = "NCCL prints it under NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,GRAPH"
_OF_TRAFFIC = ("Channel ", "Ring ", "Tree")  # how most of a log's messages start; they say nothing of hardware


class LogTrees(NamedTuple):
    """The hosts that printed a whole tree, and in words why the others gave nothing."""

    facts: list[Facts]
    skipped: list[str]


def log_dialects() -> dict[str, LogDialect]:
    """Each vendor's words in the log, by the vendor's name."""
    readers = {name: vendor.readers() for name, vendor in VENDORS.items() if vendor.readers}
    return {name: own.nccl_log for name, own in readers.items() if own.nccl_log}


def has_tree(content: bytes) -> bool:
    """Whether a file has the first line of a tree. Without its zeros, UTF-16 reads as ASCII."""
    return START.encode() in content.replace(b"\0", b"").replace(b"\xc2", b"").replace(b"\xa0", b" ")


def why_no_tree(text: str) -> str | None:
    """What to say of a text that gave no facts, if it is a log."""
    if "NCCL INFO" not in text:
        return None
    return f"an NCCL log without the tree of its host ({_HOW_TO_PRINT}); `check --log` judges the log itself"


def read_trees(content: bytes, origin: str) -> LogTrees:
    """The facts of each host in a log."""
    dialects = log_dialects()
    reader = LogReader(dialects)
    reader.read(io.BytesIO(content))
    facts = []
    names_by_fault = defaultdict(list)
    for host in reader.hosts():
        if host.trees:
            facts.append(facts_of(host, origin, dialects))
        else:
            names_by_fault[host.tree_fault or "it is not in the log"].append(host.name)
    skipped = [f"{origin}: NCCL's tree of {name_some(names)}: {fault}" for fault, names in names_by_fault.items()]
    return LogTrees(facts, skipped)


def without_messages(content: bytes) -> bytes:
    """A file with NCCL's lines emptied, for the other readers. The rest keep their numbers."""
    return b"\n".join(b"" if b"NCCL INFO" in line else line for line in content.split(b"\n"))


def split_hosts(content: bytes, origin: str) -> dict[str, bytearray]:
    """A log of its own for each host that printed a tree. It is empty unless several did."""
    trees = read_trees(content, origin) if has_tree(content) else LogTrees([], [])
    if len(trees.facts) < 2:
        return {}
    logs = {facts.host["name"]: bytearray() for facts in trees.facts}
    for message in Scanner().messages(io.BytesIO(content)):
        if message.host in logs and not message.text.startswith(_OF_TRAFFIC) and " opCount " not in message.text:
            head = f"{message.host}:{message.process}:{message.thread} [0] NCCL INFO"
            logs[message.host] += f"{head} {message.text}{' ...' if message.is_cut else ''}\n".encode()
    for cause in trees.skipped:
        warn(f"skipped {cause}")
    return logs
