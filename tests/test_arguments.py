"""A wrong kind of argument is a TopologyError that says what was wanted."""

import numpy as np
import pytest

import topology

T = topology.synthesize("H100-SXM", 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: topology.merge(T), "a list of documents"),
        (lambda: topology.merge(["a.json"]), "not a Topology"),
        (lambda: topology.synthesize(None), "gpu: .*string"),
        (lambda: topology.synthesize("H100-SXM", 64, oversubscription=1e-320), "oversubscription"),
        (lambda: topology.matmul_time_us("H100-SXM", 1, 1, 1, kernel="x"), "not a Kernel"),
        (lambda: topology.place(T, {"dp": 2, "tp": 8}, ["dp", "tp"]), "bytes for each axis"),
        (lambda: topology.calibrate(T, "a.log", ranks=3), "lists the ranks"),
    ],
)
def test_it_is_refused(call, message):
    with pytest.raises(topology.TopologyError, match=message):
        call()


def test_numpys_integers_are_integers():
    assert topology.place(T, {"dp": np.int64(2), "tp": 8}) == topology.place(T, {"dp": 2, "tp": 8})
    assert topology.best_gpus(T, np.int64(2)) == [0, 1]
