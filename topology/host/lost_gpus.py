"""GPUs that did not answer their driver. One may still be on the bus, where it must not pass for a hidden one."""

from collections.abc import Sequence

from topology.model.host import Problem, lost_gpu
from topology.model.names import natural_order
from topology.sources.facts import Facts, GpuFacts
from topology.vendors import vendor_named


def account_for_lost_gpus(gpus: Sequence[GpuFacts], sources: Sequence[Facts]) -> tuple[list[GpuFacts], list[Problem]]:
    """The GPUs without those that are lost, and every problem that the sources report.

    A GPU that only the bus shows is lost if a report gives its address. Reports without an address are paired
    with the remaining such GPUs, but only if there are as many of both; they then gain the addresses.
    """
    reported: list[Problem] = []
    for facts in sources:
        reported += facts.problems
    problems = sorted(set(reported), key=lambda problem: natural_order(problem.message))
    reports = [problem for problem in problems if problem.kind == "gpu"]
    reported_addresses = {report.pci for report in reports}

    only_on_bus = [gpu for gpu in gpus if gpu.hidden and vendor_named(gpu.vendor).sources.report_lost_gpus]
    lost = [gpu for gpu in only_on_bus if gpu.pci in reported_addresses]
    unexplained = [gpu for gpu in only_on_bus if gpu not in lost]
    without_address = [report for report in reports if not report.pci]
    if len(unexplained) == len(without_address):
        for report, gpu in zip(without_address, unexplained):
            _, _, cause = report.message.partition(": ")
            problems[problems.index(report)] = lost_gpu(report.device, gpu.pci, cause)
        lost += unexplained
    return [gpu for gpu in gpus if gpu not in lost], problems
