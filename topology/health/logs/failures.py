"""The warnings with which NCCL gives up, and whose cause is well known."""

from collections.abc import Iterator, Sequence

from topology.evidence.job_logs import log_dialects
from topology.model.finding import Finding
from topology.sources.dialects import FailureSign
from topology.sources.nccl_log.host_log import HostLog

_SIGNS = (
    FailureSign(
        "nccl-shm",
        # Later releases add the cause, which need not be a lack of room.
        r"(?:Error while creating shared memory segment|failed to extend /dev/shm/nccl)(?!.*error: (?!No space left))",
        "the ranks of the host cannot exchange data through memory, and NCCL stops",
        "give /dev/shm at least 1 GB: `--shm-size=1g` in Docker, an emptyDir with `medium: Memory` in Kubernetes",
    ),
    FailureSign(
        "nccl-memlock",
        r"Call to ibv_(?:reg_mr\w*|create_cq|create_qp) failed with error Cannot allocate memory",
        "the NIC cannot pin the memory that it sends from, and NCCL stops",
        "see that `ulimit -l` is unlimited inside the job: `--ulimit memlock=-1` in Docker, LimitMEMLOCK=infinity "
        "for the launcher's daemon",
    ),
    FailureSign(
        "nccl-unreachable",
        r"Got completion(?=.{0,200}(?:with error 12\b|status=12\b|IBV_WC_RETRY_EXC_ERR))",
        "that is error 12: its RDMA packets got no answer from a peer, and NCCL stops",
        "if it came at once on RoCE, unset NCCL_IB_GID_INDEX and see that the NICs reach each other with ib_write_bw; "
        "if later, look for a peer that died or a link that went down",
        is_hosts_fault=False,
    ),
)


def all_signs() -> list[FailureSign]:
    """The signs that belong to no vendor, and then the vendors' own."""
    return [*_SIGNS, *(sign for dialect in log_dialects().values() for sign in dialect.signs)]


def failures(log: HostLog, signs: Sequence[FailureSign]) -> Iterator[Finding]:
    """One finding for each rule of which the host showed a sign."""
    reported = set()
    for position, words in sorted(log.failures.items()):
        sign = signs[position]
        if sign.rule not in reported and sign.only_after in (None, *log.remarks):
            reported.add(sign.rule)
            evidence = f'NCCL warns "{words}"'
            yield Finding(
                "error" if sign.is_hosts_fault else "warning", sign.rule, None, evidence, sign.effect, sign.advice
            )
