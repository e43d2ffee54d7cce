import re
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.test_pasted import DAMAGE, WHOLE
from tests.sources.test_xml import hwloc, nccl
from tests.support.machines import matrix
from tests.vendors.amd.test_amd import agent, table
from topology import TopologyError, path
from topology.host.detection import view_in
from topology.model.document import assemble

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SAMPLES = [WHOLE, nccl(), hwloc("2.0", 3), agent(1) + table("Bandwidth", ["N/A"])]


@st.composite
def machines(draw):
    """Devices at random places in a tree, and GPUs switched, bridged or unlinked."""
    gpus, nics = draw(st.integers(1, 8)), draw(st.integers(0, 4))
    places = [draw(st.tuples(*[st.integers(0, 1)] * 4)) for _ in range(gpus + nics)]
    wiring, links = draw(st.sampled_from(["switch", "pairs", "none"])), draw(st.sampled_from([1, 4, 12, 18]))

    def cell(a, b):
        if max(a, b) < gpus and (wiring == "switch" or (wiring == "pairs" and a // 2 == b // 2)):
            return f"NV{links}"
        differ = [level for level in range(4) if places[a][level] != places[b][level]]
        return ("SYS", "NODE", "PHB", "PXB")[differ[0]] if differ else "PIX"

    labels = [f"GPU{n}" for n in range(gpus)] + [f"NIC{n}" for n in range(nics)]
    tails = [f"0-7\t{draw(st.integers(0, 1))}\t\tN/A" for _ in range(gpus)]
    return labels, cell, matrix(labels, cell, tails)


@quick
@given(machines(), st.sampled_from(sorted(DAMAGE)))
def test_a_damaged_matrix_gives_back_every_cell(machine, damage):
    labels, cell, text = machine
    content = DAMAGE[damage](text)
    t = assemble([view_in(content if isinstance(content, bytes) else content.encode(), "paste").host])
    for a, b in combinations(range(len(labels)), 2):
        assert path(t, labels[a].lower(), labels[b].lower()).kind == cell(a, b)


@quick
@given(st.sampled_from([b"", b"\x1f\x8b", b"PK\x03\x04", b"\xff\xfe", b'{"gpu": ', b"<system>"]), st.binary())
def test_arbitrary_bytes_are_refused(start, rest):
    try:
        view_in(start + rest, "noise")
    except TopologyError as error:
        assert str(error).startswith("noise")
    else:
        raise AssertionError("noise was taken for a machine")


@settings(quick, max_examples=600)
@given(st.sampled_from(SAMPLES), st.data())
def test_a_corrupted_file_gives_a_valid_host_or_our_own_error(sample, data):
    words = re.split(r'([\s"<>]+)', sample)
    for _ in range(data.draw(st.integers(1, 4))):
        odd = st.sampled_from(["", "0", "-1", "9" * 30, "N/A", "\n", "0.0001", "GPU9", "0000:01:00.0", *words[:40]])
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(odd)
    try:
        host = view_in("".join(words).encode(), "paste").host
    except TopologyError as error:
        assert "paste" in str(error)
    else:
        assert type(host.layout).model_validate_json(host.layout.model_dump_json()) == host.layout
