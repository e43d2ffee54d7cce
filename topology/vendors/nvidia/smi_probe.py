"""Asking nvidia-smi about a machine's GPUs, in at most four runs. This is the fallback where NVML does not start."""

from collections.abc import Callable, Iterable
from functools import partial

from topology.model.errors import TopologyError
from topology.sources.facts import Facts, driver_failure
from topology.sources.text import Text, texts
from topology.system.interface import CommandResult, System
from topology.vendors.nvidia import failures, listing, matrix, peer_access, query_xml

_Reader = Callable[[Text], Iterable[Facts]]
_MAX_QUOTED_CHARS = 200


def read_smi(system: System, log: CommandResult) -> list[Facts]:
    """What nvidia-smi says, given the result of its first run, `-q -x`. No run follows a failure of the driver."""
    found = _parse(log, "-q -x", query_xml.read_xml_logs)
    runs: list[tuple[str, _Reader]] = [
        ("topo -m", matrix.read_matrices),
        ("nvlink -s", listing.read_listings),
        _last_run(found),
    ]
    for options, reader in runs:
        if _driver_failed(found):
            break
        found += _parse(system.run("nvidia-smi", *options.split()), options, reader)

    says_nothing = not any(facts.gpus or facts.problems for facts in found)
    if says_nothing and (log.status or not found):
        first_line = log.output.strip().partition("\n")[0][:_MAX_QUOTED_CHARS]
        found.append(_failure(f"nvidia-smi ended with status {log.status}: {first_line or 'no output'}"))
    return found


def _last_run(from_log: list[Facts]) -> tuple[str, _Reader]:
    """The list where MIG slices need their UUIDs or GPUs their names, and otherwise peer access."""
    gpus = []
    for facts in from_log:
        gpus += facts.gpus
    if not gpus or any(gpu.partitions for gpu in gpus):
        return "-L", listing.read_listings
    return "topo -p2p r", partial(peer_access.read_peer_access, mode="r")


def _parse(result: CommandResult | None, options: str, reader: _Reader) -> list[Facts]:
    """What one run says. A hang, or output that cannot be read, is a failure of the driver."""
    command = f"nvidia-smi {options}"
    if result and result.status is None:
        return [_failure(f"`{command}` did not answer in time")]
    found: list[Facts] = []
    try:
        for text in texts(result.output if result else "", command):
            found += [*failures.read_failures(text), *reader(text)]
    except TopologyError as error:
        found.append(_failure(str(error)))
    return found


def _driver_failed(found: list[Facts]) -> bool:
    for facts in found:
        for problem in facts.problems:
            if problem.kind == "driver":
                return True
    return False


def _failure(message: str) -> Facts:
    return driver_failure("NVIDIA", message)
