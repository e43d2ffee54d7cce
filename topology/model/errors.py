"""Expected failures, and the warning for what is doubtful but usable."""

import warnings


class TopologyError(Exception):
    """Bad usage or input. Every expected failure is this or a subclass.

    The message names the file or device, and the cause. Commands print it, and exit with status 2.

    Example:
        >>> import topology
        >>> try:
        ...     topology.load("examples/absent.json")
        ... except topology.TopologyError as error:
        ...     print(error)
        cannot read examples/absent.json: No such file or directory
    """


class MissingFigureError(TopologyError):
    """A result needs a figure that is unknown. The message names the assumption that supplies it.

    Example:
        A bare matrix shows which GPUs are linked, but not how fast.

        >>> import topology
        >>> host = topology.read("examples/matrix.txt")
        >>> try:
        ...     topology.collective_time_us(host, "all_reduce", 2**20, [0, 1])
        ... except topology.MissingFigureError:
        ...     print("the links' rates must be assumed first")
        the links' rates must be assumed first
    """


class IncompleteError(TopologyError):
    """The driver, a GPU or a rank did not answer.

    It is raised where a result needs all of them. `Topology.problems` lists what a document lacks. Commands exit
    with status 3.

    Example:
        Here a GPU has fallen off the bus, so the host is no pattern for a cluster.

        >>> import topology
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     log = pathlib.Path(folder, "log.txt")
        ...     _ = log.write_text("Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error")
        ...     host = topology.read("examples/matrix.txt", log)
        >>> try:
        ...     topology.multiply(host, 4)
        ... except topology.IncompleteError:
        ...     print(len(host.problems), "problem")
        1 problem
    """


class TopologyWarning(UserWarning):
    """The result is usable, but something about it deserves a look.

    Commands print it on standard error. In Python, the `warnings` module's filters apply.

    Example:
        >>> import topology
        >>> import warnings
        >>> host = topology.read("examples/cluster/node1.xml", hostname="node1")
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always", topology.TopologyWarning)
        ...     cluster = topology.merge([host], topology.read_fabric("examples/topology.conf"))
        >>> print(caught[0].message)
        in the fabric, but in no document: node2
    """


def warn(message: str) -> None:
    """Issue a `TopologyWarning`."""
    warnings.warn(message, TopologyWarning, stacklevel=2)
