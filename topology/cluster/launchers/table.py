"""The launchers, and the environment variables of each."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from topology.cluster.launchers import sagemaker, slurm

Environment = Mapping[str, str]

_EITHER_STORE = ("torch", "paddle")
_PMI_RANKS = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "ALPS_APP_PE")


class Launcher(NamedTuple):
    """The environment variables of one launcher. "" stands for one that it does not have.

    Attributes:
        name: What we call the launcher.
        rank: The variable with the process's number in the job.
        world_size: The one with the number of processes.
        local_rank: The one with the process's number on its host.
        local_size: The one with the number of processes on the host.
        mark: One that must be set as well, where other launchers set `rank` too.
        job: Those that together tell one job from another.
        job_is_unique: Whether they do so for certain.
        address: The one with the address of rank 0.
        port: The one with a port there.
        channels: The ways of gathering that suit it, the best first. A directory always does.
        whole_node: Whether it starts one process in each pod or node.
        counts_without_size: Whether it is the innermost launcher even where it gives no size. Otherwise such a rank
            may be a stray variable, and an outer launcher that gives both is believed.
        disowns: Tells from the environment that another program, and not this launcher, set its variables.
        computed: Works out from the environment the fields, by their names here, that no variable holds as such.
    """

    name: str
    rank: str
    world_size: str = ""
    local_rank: str = ""
    local_size: str = ""
    mark: str = ""
    job: tuple[str, ...] = ()
    job_is_unique: bool = False
    address: str = "MASTER_ADDR"
    port: str = "MASTER_PORT"
    channels: tuple[str, ...] = ()
    whole_node: bool = False
    counts_without_size: bool = False
    disowns: Callable[[Environment], bool] = lambda _: False
    computed: Callable[[Environment], Mapping[str, str]] = lambda _: {}


def _pmi_is_of_flux_or_pals(environment: Environment) -> bool:
    """Both set Hydra's PMI_ variables, and may inherit its MPI_LOCALRANKID or be given one by a site's script."""
    pmi = (environment.get("PMI_RANK"), environment.get("PMI_SIZE"))
    flux = (environment.get("FLUX_TASK_RANK"), environment.get("FLUX_JOB_SIZE"))
    if environment.get("FLUX_TASK_RANK"):
        return pmi == flux
    return "PALS_LOCAL_RANKID" in environment and environment.get("PALS_RANKID") == pmi[0]


def _pals_is_of_slurm(environment: Environment) -> bool:
    """On HPE Cray systems, Slurm imitates PALS for the MPI library, with its own job and step as the id."""
    return environment.get("PALS_APID", "").startswith(f"{environment.get('SLURM_JOB_ID')}.")


def _pmi_is_of_a_shell(environment: Environment) -> bool:
    """Slurm's MPI plug-ins give a rank even to the one shell of `salloc` or `srun --pty`, but not to a batch script."""
    ranks = {environment.get(name) or "0" for name in _PMI_RANKS}
    return ranks == {"0"} and bool(environment.get("SLURM_STEP_ID")) and slurm.is_shell(environment)


def _kubeflow_size(environment: Environment) -> dict[str, str]:
    """An elastic job has a range of sizes, such as "2:4", which is no size."""
    fewest, colon, most = environment.get("PET_NNODES", "").partition(":")
    return {"world_size": fewest if not colon or fewest == most else ""}


def _skypilot_head(environment: Environment) -> dict[str, str]:
    addresses = environment.get("SKYPILOT_NODE_IPS", "").split()  # one a line, in the order of the ranks
    return {"address": addresses[0]} if addresses else {}


PLAIN = Launcher(
    name="plain",
    rank="RANK",
    world_size="WORLD_SIZE",
    local_rank="LOCAL_RANK",
    local_size="LOCAL_WORLD_SIZE",
    job=("MASTER_PORT",),
    channels=("torch",),
)

# Inner launchers come first: torchrun inside srun leaves Slurm's values stale.
LAUNCHERS = (
    Launcher(
        name="paddle",
        rank="PADDLE_TRAINER_ID",
        world_size="PADDLE_TRAINERS_NUM",
        local_rank="PADDLE_LOCAL_RANK",
        local_size="PADDLE_LOCAL_SIZE",
        job=("PADDLE_MASTER",),
        job_is_unique=True,
        channels=("paddle",),
    ),
    PLAIN._replace(
        name="torchrun",
        mark="TORCHELASTIC_RUN_ID",
        job=("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"),
        job_is_unique=True,
    ),
    Launcher(
        name="mpirun",
        rank="OMPI_COMM_WORLD_RANK",
        world_size="OMPI_COMM_WORLD_SIZE",
        local_rank="OMPI_COMM_WORLD_LOCAL_RANK",
        local_size="OMPI_COMM_WORLD_LOCAL_SIZE",
        job=("PMIX_NAMESPACE",),
        job_is_unique=True,
        channels=("mpi",),
    ),
    Launcher(
        name="hydra",
        mark="MPI_LOCALRANKID",
        rank="PMI_RANK",
        world_size="PMI_SIZE",
        local_rank="MPI_LOCALRANKID",
        local_size="MPI_LOCALNRANKS",
        disowns=_pmi_is_of_flux_or_pals,
    ),
    PLAIN._replace(name="DeepSpeed", mark="CROSS_RANK", local_size="LOCAL_SIZE"),
    PLAIN,
    Launcher(
        name="Flux",
        rank="FLUX_TASK_RANK",
        world_size="FLUX_JOB_SIZE",
        local_rank="FLUX_TASK_LOCAL_ID",
        job=("FLUX_JOB_ID",),  # unique only within one instance of Flux, and each batch job is an instance
    ),
    Launcher(
        name="PALS",
        rank="PALS_RANKID",
        world_size="PMI_SIZE",  # absent with PALS_PMI=pmix
        local_rank="PALS_LOCAL_RANKID",
        local_size="PALS_LOCAL_SIZE",
        job=("PALS_APID",),
        job_is_unique=True,
        counts_without_size=True,
        disowns=_pals_is_of_slurm,
    ),
    Launcher(
        name="jsrun",
        rank="JSM_NAMESPACE_RANK",
        world_size="JSM_NAMESPACE_SIZE",
        local_rank="JSM_NAMESPACE_LOCAL_RANK",
        local_size="JSM_NAMESPACE_LOCAL_SIZE",
        job=("LSB_JOBID",),  # which the steps of one job share
    ),
    *(
        Launcher(
            name="MVAPICH",
            rank=f"{prefix}_COMM_WORLD_RANK",
            world_size=f"{prefix}_COMM_WORLD_SIZE",
            local_rank=f"{prefix}_COMM_WORLD_LOCAL_RANK",
            local_size=f"{prefix}_COMM_WORLD_LOCAL_SIZE",
            job=("MPIRUN_ID",),
        )
        for prefix in ("MV2", "MVP")  # MVAPICH 3 renamed its variables
    ),
    Launcher(
        name="hydra",  # with -pmi-port
        mark="MPI_LOCALRANKID",
        rank="PMI_ID",
        local_rank="MPI_LOCALRANKID",
        local_size="MPI_LOCALNRANKS",
        counts_without_size=True,
    ),
    Launcher(
        name="srun",
        mark="SLURM_STEP_ID",
        rank="SLURM_PROCID",
        world_size="SLURM_STEP_NUM_TASKS",
        local_rank="SLURM_LOCALID",
        job=("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"),
        job_is_unique=True,
        disowns=slurm.is_shell,
        computed=lambda environment: {"local_size": slurm.tasks_here(environment)},
    ),
    # Launchers that we do not know, by the variables that MPI libraries and the like read.
    Launcher(name="", rank="HOROVOD_RANK", local_rank="HOROVOD_LOCAL_RANK", counts_without_size=True),
    *(
        Launcher(name="", rank=rank, local_rank="PMI_LOCAL_RANK", counts_without_size=True, disowns=_pmi_is_of_a_shell)
        for rank in _PMI_RANKS
    ),
    Launcher(name="", rank="SLURM_PROCID", local_rank="SLURM_LOCALID", disowns=slurm.is_shell),
    # These start one process in each pod or node, which may then start any of the above.
    Launcher(
        name="Kubeflow Trainer",
        rank="PET_NODE_RANK",
        world_size="PET_NNODES",
        job=("PET_MASTER_ADDR",),
        address="PET_MASTER_ADDR",
        port="PET_MASTER_PORT",
        channels=_EITHER_STORE,
        whole_node=True,
        computed=_kubeflow_size,
    ),
    Launcher(
        name="SkyPilot",
        rank="SKYPILOT_NODE_RANK",
        world_size="SKYPILOT_NUM_NODES",
        job=("SKYPILOT_TASK_ID",),
        channels=_EITHER_STORE,
        whole_node=True,
        computed=_skypilot_head,
    ),
    Launcher(
        name="SageMaker",
        rank="SM_CURRENT_HOST",
        world_size="SM_HOSTS",
        job=("TRAINING_JOB_NAME",),
        port="SM_MASTER_PORT",
        channels=_EITHER_STORE,
        whole_node=True,
        computed=lambda environment: {"rank": "", **sagemaker.place(environment)},
    ),
    Launcher(
        name="LeaderWorkerSet",
        rank="LWS_WORKER_INDEX",
        world_size="LWS_GROUP_SIZE",
        job=("LWS_LEADER_ADDRESS",),
        address="LWS_LEADER_ADDRESS",
        channels=_EITHER_STORE,
        whole_node=True,
    ),
    Launcher(
        name="a Kubernetes indexed Job",
        rank="JOB_COMPLETION_INDEX",
        job=("MASTER_ADDR",),
        channels=_EITHER_STORE,
        whole_node=True,
    ),
)
