"""The process that takes readings: it carries out rank 0's orders, one after another, until it is killed."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from topology.cluster.gather.watchdog import die_with_parent
from topology.measuring.bench import Timing
from topology.measuring.probing import probes
from topology.measuring.probing.addresses import interface_towards
from topology.measuring.probing.board import Board, Invitation
from topology.measuring.probing.library import NO_TIMEOUT_S, Communicator, Device
from topology.measuring.probing.own_gpu import Found, GpuName, find_gpu
from topology.measuring.probing.settings import GLOO_INTERFACE, settings_in_force


def command(invitation: Invitation, number: int, parent: int, first_order: int = 0) -> list[str]:
    """The command that starts the worker of this number."""
    return [
        sys.executable,
        "-m",
        "topology.measuring.probing.worker",
        json.dumps([invitation, number, parent, first_order]),
    ]


class _OrderTaker:
    """Each public method but `run` is an order, and returns the reply."""

    def __init__(self, invitation: Invitation, number: int) -> None:
        self._invitation = invitation
        self._number = number
        self._environment = dict(os.environ)
        self._board = Board(invitation, NO_TIMEOUT_S)
        self._device: Device
        self._group: Communicator | None = None
        self._order = 0
        self._marks = count()

    def run(self, first_order: int) -> None:
        """Carry out the orders from this one on."""
        for self._order in count(first_order):
            name, arguments = self._board.wait_for(f"order/{self._number}/{self._order}")
            self._marks = count()
            self._mark()
            try:
                reply = {"result": getattr(self, name)(**arguments)}
            except Exception as error:
                reply = {"error": (str(error).strip() or type(error).__name__).splitlines()[0][:200]}
            self._board.put(f"reply/{self._number}/{self._order}", reply)

    def _mark(self) -> None:
        """Say how far this order has got. If it never ends, the worker that got least far is the one to name."""
        self._board.put(f"mark/{self._number}/{self._order}", next(self._marks))

    def look(self, gpu: list[Any] | None, in_own_job: bool, timeout_s: float) -> dict[str, Any]:
        """Find its GPU, if it is to have one, and report the settings that it has inherited."""
        index, reason, free_bytes = find_gpu(GpuName(*gpu), in_own_job, timeout_s) if gpu else Found(None)
        return {"index": index, "reason": reason, "free_bytes": free_bytes, "settings": settings_in_force()}

    def open(self, index: int | None, variables: dict[str, str], device_type: str) -> dict[str, Any]:
        """Take a GPU or the CPU. NCCL reads its variables only once, so they are set before it is first used."""
        os.environ.update(variables)
        # gloo's own choice is the address of the host's name, which is often a loopback one.
        if index is None and (interface := interface_towards(self._invitation.address, self._invitation.port)):
            os.environ.setdefault(GLOO_INTERFACE, interface)
        self._device = device = self._board.library.open_device(index, device_type)
        return {
            "backend": device.backend,
            "unsupported": device.unsupported,
            "versions": device.versions(),
            "free_bytes": device.free_bytes(),
            "interface": os.environ.get(GLOO_INTERFACE),
        }

    def restart(self) -> None:
        """Become a new process, with the variables that this one was started with."""
        self._board.put(f"reply/{self._number}/{self._order}", {"result": None})
        os.execve(
            sys.executable, command(self._invitation, self._number, os.getppid(), self._order + 1), self._environment
        )

    def gpu(self, step: list[int], seconds: float) -> dict[str, Any]:
        """Time matmuls and memory."""
        return probes.time_gpu(self._device, self._barrier(*step), seconds)

    def host_copies(self) -> list[float]:
        """Time copies from the host and back."""
        return probes.time_host_copies(self._device)

    def flow(self, step: list[int], group: list[int], size_bytes: int, with_latency: bool) -> list[float | None]:
        """Time a flow, and perhaps a tiny message, with the other member of a group of two."""
        _, rank, _ = group
        pair = self._communicator(*group)
        latency_us = probes.time_latency(self._device, pair, rank) if with_latency else None
        return [probes.time_flow(self._device, pair, rank, self._barrier(*step), size_bytes), latency_us]

    def collective(self, step: list[int], group: list[int], op: str, timings: Sequence[list[int]]) -> list[float]:
        """Time an operation at several sizes."""
        _, _, size = group
        self._device.release()
        planned = [Timing(*timing) for timing in timings]
        return probes.time_collective(self._device, self._communicator(*group), size, self._barrier(*step), op, planned)

    def leave(self) -> None:
        """Close its group. All members must do so together, or NCCL may wait for the others."""
        assert self._group
        self._group.close()
        self._group = None

    def _communicator(self, number: int, rank: int, size: int) -> Communicator:
        """The group at hand, or else a new one."""
        if not self._group:
            self._device.release()
            self._group = self._device.communicator(self._board.for_groups, number, rank, size)
        self._mark()
        return self._group

    def _barrier(self, step: int, workers: int) -> Callable[[], None]:
        """A call that waits for all the workers of this step, each time that it is made."""
        turns = count()

        def meet() -> None:
            self._mark()
            self._board.meet(f"step/{step}/{next(turns)}", workers)

        return meet


def main() -> None:
    """Run the worker that `command` describes."""
    invitation, number, parent, first_order = json.loads(sys.argv[1])
    die_with_parent()
    if os.getppid() == parent:
        _OrderTaker(Invitation(*invitation), number).run(first_order)


if __name__ == "__main__":
    main()
