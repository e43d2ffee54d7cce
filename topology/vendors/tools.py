"""Asking a vendor's command-line tool about a machine, and reading its output as if someone had saved it."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from topology.model.errors import TopologyError, warn

if TYPE_CHECKING:
    from topology.model.host import Problem
    from topology.sources.facts import Facts
    from topology.system.interface import System
    from topology.system.wanted import Wanted
    from topology.vendors.reading import Readers

_MAX_QUOTED_CHARS = 200
_DEV = "/dev"


class Tool(NamedTuple):
    """A vendor's tool. Its `probe` and `wanted` are those of the vendor's record.

    Attributes:
        label: The vendor's, for messages.
        commands: What to run. The first lists the GPUs, and the others run only if it has.
        readers: Gives the vendor's readers.
        is_needed: Whether GPUs on the bus for which it does not answer are a failure of the driver.
        older: What earlier products have in place of all these commands.
        device_nodes: A pattern for the names in /dev of which each GPU has one.
    """

    label: str
    commands: tuple[str, ...]
    readers: "Callable[[], Readers]"
    is_needed: bool = False
    older: str | None = None
    device_nodes: str | None = None

    def wanted(self) -> "list[Wanted]":
        """Its rows of the collector's table."""
        from topology.system.process import of_process
        from topology.system.wanted import Command, Listings

        commands = [Command(line) for line in (*self.commands, self.older) if line]
        return [*commands, Listings(_DEV), of_process("closed", _DEV)] if self.device_nodes else [*commands]

    def probe(self, system: "System", origin: str, on_bus: bool | None) -> "list[Facts]":
        """What the tool says, or why it says nothing of GPUs that are on the bus."""
        from topology.sources.facts import driver_failure

        if not system.has_drivers:
            return []
        first, *others = self.commands
        try:
            found = self._ask(system, first)
        except _SilenceError as silence:
            if self.older and not silence.hung and system.run(self.older):
                return self._replace(commands=(self.older,), older=None).probe(system, origin, on_bus)
            if self.is_needed and (on_bus or silence.hung):
                return [driver_failure(self.label, str(silence))]
            if on_bus:
                warn(str(silence))
            return []
        found[0].problems += self._unlisted(system, len(found[0].gpus))
        for command in others:
            try:
                found += self._ask(system, command)
            except _SilenceError as silence:
                if silence.hung:
                    return [*found, driver_failure(self.label, str(silence))]
                if len(found[0].gpus) > 1:  # some tools have no matrix for one GPU
                    warn(str(silence))
        return found

    def _unlisted(self, system: "System", listed: int) -> "list[Problem]":
        """A problem, if this process may open more GPUs than the tool lists."""
        from topology.model.host import lost_gpu
        from topology.system.process import ask_process

        nodes = {name for name in system.entries(_DEV) if self.device_nodes and re.fullmatch(self.device_nodes, name)}
        if len(nodes) > listed:
            nodes -= set((ask_process(system, "closed", _DEV) or "").split())
        cause = f"`{self.commands[0]}` lists {listed} GPUs, but /dev has {len(nodes)}"
        return [lost_gpu(None, None, cause)] if len(nodes) > listed else []

    def _ask(self, system: "System", command: str) -> "list[Facts]":
        words = command.split()
        result = system.run(*words)
        if result is None:
            raise _SilenceError(f"{self.label}'s GPUs are on the PCI bus, but {words[0]} is not on the PATH")
        if result.status is None:
            raise _SilenceError(f"`{command}` did not answer in time", hung=True)
        try:
            found = [facts for facts in self._read(result.output, command) if facts.gpus or facts.problems]
        except TopologyError as error:
            raise _SilenceError(str(error)) from None
        if not found:
            said = result.output.strip().partition("\n")[0][:_MAX_QUOTED_CHARS] or "no output"
            raise _SilenceError(f"`{command}` shows no GPU, and ended with status {result.status}: {said}")
        return found

    def _read(self, output: str, command: str) -> "list[Facts]":
        from topology.sources.matrix import read_matrices
        from topology.sources.text import texts

        readers = self.readers()
        found: list[Facts] = []
        for text in texts(output, command):
            for read in readers.tools:
                found += read(text)
            if readers.matrix:
                found += read_matrices(text, [readers.matrix])
        return found


class _SilenceError(Exception):
    """A command gave no facts. The message says why."""

    def __init__(self, message: str, hung: bool = False) -> None:
        super().__init__(message)
        self.hung = hung
