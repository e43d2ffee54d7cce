import csv
import statistics

import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.machines import H100
from topology import TopologyError, TopologyWarning, calibrate, collective_cost, collective_time_us, synthesize
from topology.cost.collectives.operations import OPERATIONS, op_by_program
from topology.sources.nccl_tests import read_sweeps

CLUSTER = synthesize("H100-SXM", hosts=4)


def log(slowdown=1.5, ranks=range(16), model="NVIDIA H100 80GB HBM3", wrong=0, op="all_reduce"):
    n = len(ranks)
    lines = [f"#  Rank {i} Group 0 Pid 1 on gpu{r // 8} device {r % 8} [0x01] {model}" for i, r in enumerate(ranks)]
    lines.append("#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
    for size in (1 << power for power in range(10, 32, 2)):
        time_us = slowdown * collective_time_us(CLUSTER, op, size, ranks)
        algbw = size / time_us / 1e3
        result = f"{time_us:.2f} {algbw:.2f} {algbw * OPERATIONS[op].bus_factor(n):.2f} {wrong}"
        lines.append(f"  {size} {size // 4} float sum -1 {result} {result}")
    if op != "all_reduce":
        lines.insert(0, f"# Collective test starting: {OPERATIONS[op].nccl_tests_name}_perf")
    return "\n".join(lines)


def slowdown(t, op="all_reduce", ranks=range(16)):
    return pytest.approx(
        collective_time_us(t, op, 3 << 20, ranks) / collective_time_us(CLUSTER, op, 3 << 20, ranks), 0.01
    )


def test_corrections_apply_to_runs_of_their_kind_and_leave_the_rates_alone(write):
    t = calibrate(CLUSTER, write(log()))
    assert [slowdown(t), slowdown(t, ranks=range(32)), slowdown(t, ranks=range(8)), slowdown(t, "broadcast")] == [
        1.5,
        1.5,
        1,
        1,
    ]
    assert (t.layouts, collective_cost(t, "all_reduce", 1, range(16)).basis) == (CLUSTER.layouts, "measured")
    assert slowdown(calibrate(t, write(log(2)))) == 2


def test_the_command_stores_them_and_reports_both_errors(write, tmp_path):
    topology.save(CLUSTER, tmp_path / "c.json")
    result = gputopo(
        "calibrate", tmp_path / "c.json", write(log() + "\n" + log(1.2, range(8))), "--out", tmp_path / "c.json"
    )
    assert [line.split()[-2:] for line in result.stdout.splitlines()[1:3]] == [["33.3%", "0.0%"], ["16.7%", "0.0%"]]
    t = topology.merge([topology.load(tmp_path / "c.json")])
    assert [slowdown(t), slowdown(t, ranks=range(8))] == [1.5, 1.2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log(wrong=3), "input0:18: .*failed its validation"),
        (log(model="NVIDIA A100-SXM4-80GB"), "other hardware: it ran on NVIDIA A100"),
        (log(0.2), "other hardware: measured"),
        (log(ranks=range(32)), "other hardware.* 32 ranks"),
        ("NCCL INFO", "no result rows"),
    ],
    ids=["wrong values", "model", "too fast", "too large", "empty"],
)
def test_a_bad_log_is_refused(write, text, message):
    with pytest.raises(TopologyError, match=message):
        calibrate(synthesize("H100-SXM", hosts=2), write(text))


def test_a_run_far_below_the_links_gets_a_warning(write):
    with pytest.warns(TopologyWarning, match="far below what the links allow.*TCP"):
        calibrate(CLUSTER, write(log(10)))


@pytest.fixture
def published(shared):
    with open(shared / "measured/logs.csv") as file:
        return {shared / "measured/logs" / row["file"]: row for row in csv.DictReader(file)}


def cluster_of(shared, entry):
    with open(shared / "measured/collectives.csv") as file:
        rows = (row for row in csv.DictReader(file) if row["system"] == entry["system"].removesuffix("-tcp"))
        row = next(rows, None)
    if row is None:
        return None
    nics = (
        (int(row["nics_per_host"]), int(row["nic_gbit_s"]), row["network"])
        if row["network"]
        else (None, None, "infiniband")
    )
    counts = int(entry["hosts"]), int(row["gpus_per_host"])
    return synthesize(row["gpu"], *counts, row["wiring"], *nics, int(row["nvlink_domain_hosts"]))


def test_every_published_layout_is_read(published):
    for file, entry in published.items():
        if "wrong" in file.name:
            with pytest.raises(TopologyError, match="validation"):
                read_sweeps(file, op_by_program())
            continue
        (sweep,) = read_sweeps(file, op_by_program())
        empty = sum(line.split()[:2] == ["0", "0"] for line in file.read_text().splitlines())
        assert (sweep.op, len(sweep.rows) + empty) == (entry["op"], int(entry["rows"])), file.name
        assert sweep.ranks in (int(entry["ranks"]), None), file.name


def test_fitted_on_every_other_size_it_predicts_the_rest(shared, published, write, recwarn):
    errors = []
    for file, entry in published.items():
        if entry["status"] == "ok" and (t := cluster_of(shared, entry)):
            (sweep,) = read_sweeps(file, op_by_program())
            held_out = dict(sweep.rows[1::2])
            lines = [line for line in file.read_text().splitlines() if not _is_row_of(line, held_out)]
            t = calibrate(t, write("\n".join(lines)))
            assert not {size for size, _ in t.calibrations[0].factors} & held_out.keys()
            ranks = range(0, len(t.ranks), len(t.ranks) // int(entry["ranks"]))
            errors.append(
                [abs(collective_time_us(t, sweep.op, size, ranks) / time - 1) for size, time in held_out.items()]
            )
    overall = statistics.median(error for found in errors for error in found)
    print(f"{len(errors)} logs: median error {overall:.1%}, worst log {max(map(statistics.median, errors)):.1%}")
    assert max(overall, statistics.median(map(statistics.median, errors))) <= 0.07
    assert not [warning for warning in recwarn if "far below" in str(warning.message)]


def _is_row_of(line, sizes):
    words = line.rpartition(":")[2].split()
    return len(words) > 8 and words[0].isdigit() and int(words[0]) in sizes


def test_the_published_tcp_run_is_far_below_its_links(shared, published):
    file, entry = next(item for item in published.items() if "tcp" in item[0].name)
    with pytest.warns(TopologyWarning, match="far below"):
        calibrate(cluster_of(shared, entry), file)


@pytest.mark.parametrize(
    ("text", "ranks", "cause"),
    [
        (log(wrong="1.04858e+06"), None, "failed its validation"),
        (log() + "\ngpu0: Test NCCL failure common.cu:958 'unhandled system error'", None, "ended in an error"),
        (log(ranks=range(0, 32, 8)), range(4), "ran on 4 hosts, not on 1"),
    ],
    ids=["many wrong", "crashed", "other hosts"],
)
def test_logs_of_broken_or_other_runs_are_refused(write, text, ranks, cause):
    with pytest.raises(TopologyError, match=cause):
        calibrate(CLUSTER, write(text), ranks=ranks)


def test_a_log_that_names_no_gpu_cannot_beat_the_links(write):
    nameless = write("\n".join(line for line in log(1, range(8)).splitlines() if "Rank" not in line))
    with pytest.warns(TopologyWarning, match="names no GPU"):
        calibrate(CLUSTER, nameless, ranks=range(8))
    with pytest.raises(TopologyError, match="other hardware: measured"):
        calibrate(synthesize("MI300X"), nameless)


def test_a_gpu_of_unknown_model_may_have_nvls(read, write):
    t = topology.assume(read(H100.smi()["topo -m"]), nvlink_gbyte_s=25)
    assert calibrate(t, write(log(0.95, range(8)))).calibrations


def test_a_run_of_large_sizes_says_little_of_small_ones(write):
    lines = log(2).splitlines()
    t = calibrate(CLUSTER, write("\n".join(lines[:17] + lines[-2:])))
    ratios = [
        collective_time_us(t, "all_reduce", size, range(16))
        / collective_time_us(CLUSTER, "all_reduce", size, range(16))
        for size in (1 << 10, 1 << 27, 1 << 28, 1 << 33)
    ]
    assert 1 < ratios[0] < 1.05 < 1.9 < ratios[1] < ratios[2] == pytest.approx(ratios[3], 0.01)


def test_copies_of_a_host_keep_its_calibrations(write):
    assert slowdown(topology.multiply(calibrate(CLUSTER, write(log())), 4)) == 1.5


def test_only_the_operation_and_the_kind_of_group_that_were_timed_are_measured(write):
    t = calibrate(CLUSTER, write(log(op="all_gather")))
    four_a_host = [*range(4), *range(8, 12)]
    queries = {
        "the same": ("all_gather", range(16)),
        "two other hosts": ("all_gather", range(16, 32)),
        "more hosts": ("all_gather", range(32)),
        "reduce-scatter": ("reduce_scatter", range(16)),
        "fewer GPUs a host": ("all_gather", four_a_host),
        "all-reduce": ("all_reduce", range(16)),
    }
    costs = {name: collective_cost(t, op, 3 << 20, ranks) for name, (op, ranks) in queries.items()}
    assert [name for name, cost in costs.items() if cost.basis == "measured"] == ["the same", "two other hosts"]
    assert [slowdown(t, *query) for query in queries.values()] == [1.5, 1.5, 1.5, 1.5, 1, 1]
    assert costs["reduce-scatter"].borrowed == ("its correction is that of all_gather, as timed on 16 ranks",)


def test_a_log_of_its_own_goes_before_a_borrowed_one(write):
    t = calibrate(CLUSTER, write(log(op="all_gather")), write(log(1.2, op="reduce_scatter")))
    assert slowdown(t, "reduce_scatter") == 1.2


def test_the_range_is_narrow_only_among_the_sizes_that_were_timed(write):
    lines = log().splitlines()
    t = calibrate(CLUSTER, write("\n".join(lines[:17] + lines[-3:])))
    small, timed, larger = (collective_cost(t, "all_reduce", size, range(16)) for size in (1 << 12, 1 << 28, 1 << 34))
    assert timed.high_us / timed.low_us == pytest.approx(larger.high_us / larger.low_us)
    assert timed.high_us / timed.low_us < 1.5 < 3 < small.high_us / small.low_us


@pytest.mark.parametrize(("gbyte_s", "is_refused"), [(49, False), (70, True)])
def test_a_send_is_judged_by_the_line_rate_and_not_by_the_prediction(write, gbyte_s, is_refused):
    predicted = collective_cost(CLUSTER, "sendrecv", 1 << 30, range(16)).bus_gbyte_s
    file = write(log(predicted / gbyte_s, op="sendrecv"))
    if is_refused:
        with pytest.raises(TopologyError, match=r"measured [0-9.]+ GB/s, where these links cannot carry more than 55"):
            calibrate(CLUSTER, file)
    else:
        assert collective_cost(calibrate(CLUSTER, file), "sendrecv", 1 << 30, range(16)).bus_gbyte_s == pytest.approx(
            49, 0.01
        )


@pytest.mark.parametrize("op", ["reduce", "gather", "scatter"])
def test_operations_with_a_root_are_calibrated_too(write, op):
    assert slowdown(calibrate(CLUSTER, write(log(op=op))), op) == 1.5


def test_a_log_is_no_timing_of_groups_that_share_links_or_are_uneven(write):
    t = calibrate(CLUSTER, write(log(ranks=[*range(4), *range(8, 12)])))

    def basis(t, *groups):
        return collective_cost(t, "all_reduce", 1 << 30, groups=groups).basis

    halves = [*range(4), *range(8, 12)], [*range(4, 8), *range(12, 16)]
    assert basis(t, *halves) == "measured"  # each half has NICs of its own
    assert basis(t, [*range(7), 8]) == "derived"
    one_nic = synthesize("H100-SXM", hosts=2, nics_per_host=1).replace(calibrations=t.calibrations)
    assert (basis(one_nic, halves[0]), basis(one_nic, *halves)) == ("measured", "derived")


def test_a_send_at_line_rate_does_not_make_a_shared_or_a_slower_nic_beat_its_own(write):
    t = calibrate(CLUSTER, write(log(0.54, [0, 8], op="sendrecv")))
    slower = synthesize("H100-SXM", hosts=2, nic_gbit_s=100).replace(calibrations=t.calibrations)
    size = 1 << 30
    assert size / collective_time_us(t, "sendrecv", size, [0, 8]) / 1000 == pytest.approx(48, rel=0.01)
    assert 2 * size / topology.transfer_time_us(t, [(0, 8, size), (16, 8, size)]) / 1000 == pytest.approx(1.1 * 50)
    assert size / collective_cost(slower, "sendrecv", size, [0, 8]).low_us / 1000 == pytest.approx(1.1 * 12.5)
