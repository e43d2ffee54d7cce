"""A cluster that exists only as numbers, behind the probes' interface: leaves, ECMP collisions, faults and noise."""

import random
from collections import Counter

import topology
from topology.measuring.probing.roster import planned_ends
from topology.measuring.schedule import Schedule
from topology.model.devices import GpuReadings
from topology.model.measurements import Flow


class Simulation:
    """`leaves` lists the hosts' names. Each rail has leaves of its own, with `uplink` times a NIC's rate above them.

    With `channels`, a flow is that many connections, each hashed on to one cable of the NIC's rate, up and down, and
    it ends with its slowest. Without, an uplink is one pipe. `slow` gives the share of its rate that a
    (host, NIC), a (host, GPU), a (host, NIC, direction) or a (host, GPU, GPU) reaches.
    """

    most_bytes = 1 << 31

    def __init__(
        self,
        t,
        leaves=None,
        uplink=None,
        *,
        backend="nccl",
        channels=None,
        noise=0.0,
        slow=None,
        seed=0,
        nic_gbyte_s=46.0,
        pair_gbyte_s=340.0,
        connect_s=0.5,
        unpinning_s=0.001,
    ):
        self.t = t
        self.backend = backend
        self.ends = [worker.end for worker in planned_ends(t, on_gpus=backend != "gloo")]
        self.leaf_of = {host: number for number, leaf in enumerate(leaves or []) for host in leaf}
        self.uplink, self.channels, self.noise, self.slow = uplink, channels, noise, slow or {}
        self.nic_gbyte_s, self.pair_gbyte_s, self.connect_s = nic_gbyte_s, pair_gbyte_s, connect_s
        self.random = random.Random(seed)
        self.clock_s = 0.0
        self.pinned = True
        self.unpinning_s = unpinning_s
        self.connected = None

    def measure(self, budget_s=600, groups=None, taken=None):
        self.schedule = Schedule(self.t, self, budget_s)
        self.schedule.run(groups)
        return self.schedule.result(tool="simulation", taken=taken)

    def now_s(self):
        return self.clock_s

    def unpin(self):
        self.pinned = False
        self.clock_s += self.unpinning_s

    def noisy(self, value):
        return value * max(0.3, self.random.gauss(1, self.noise))

    def alone(self, sender, receiver):
        a, b = self.ends[sender], self.ends[receiver]
        if a.host == b.host:
            keys = [(a.host, a.gpu), (a.host, b.gpu), (a.host, a.gpu, b.gpu), (a.host, b.gpu, a.gpu)]
            return self.pair_gbyte_s * min(self.slow.get(key, 1) for key in keys)
        keys = []
        for end, direction in ((a, "send"), (b, "receive")):
            keys += [(end.host, nic, *rest) for nic in end.nics or ("",) for rest in ((), (direction,))]
        return self.nic_gbyte_s * min(self.slow.get(key, 1) for key in keys)

    def links(self, sender, receiver):
        """For each connection of a flow, the shared links that it crosses."""
        a, b = self.ends[sender], self.ends[receiver]
        start, end = self.leaf_of.get(a.host), self.leaf_of.get(b.host)
        if start == end:
            return []
        cables = round(self.uplink) if self.channels else 1
        return [
            (("up", start, a.nics, self.random.randrange(cables)), ("down", end, b.nics, self.random.randrange(cables)))
            for _ in range(self.channels or 1)
        ]

    def rates(self, pairs):
        routes = [self.links(*pair) for pair in pairs]
        alone = {pair: self.alone(*pair) for pair in pairs}
        load = Counter()
        for pair, connections in zip(pairs, routes):
            for connection in connections:
                for link in connection:
                    load[link] += alone[pair] / len(connections)
        capacity = self.nic_gbyte_s * (1 if self.channels else self.uplink or 1)
        rates = []
        for pair, connections in zip(pairs, routes):
            crowd = max((load[link] / capacity for connection in connections for link in connection), default=0)
            share = self.nic_gbyte_s / crowd if self.channels and crowd else alone[pair] / max(1, crowd)
            rates.append(min(alone[pair], share))
        return rates

    def time_flows(self, transfers, reconnect, with_latency):
        assert len({end for transfer in transfers for end in transfer[:2]}) == 2 * len(transfers)
        pairs = [transfer[:2] for transfer in transfers]
        two_way = self.backend != "gloo"
        rates = self.rates(pairs + [pair[::-1] for pair in pairs] if two_way else pairs)
        flows = []
        for number, (sender, receiver, size) in enumerate(transfers):
            rate = self.noisy(min(rates[number :: len(pairs)]))
            flows.append(Flow(sender, receiver, rate, size, 10.0 if with_latency else None))
            if two_way:
                flows.append(flows[-1]._replace(sender=receiver, receiver=sender))
        self.clock_s += reconnect * self.connect_s + max(flow.size_bytes / flow.gbyte_s / 1e9 for flow in flows)
        return flows

    def collective_us(self, op, groups, size):
        """Every operation is a ring on each rail here, at nine tenths of the slowest step's rate."""
        steps, stripes = [], []
        for group in groups:
            by_host = {}
            for end in group:
                by_host.setdefault(self.ends[end].host, []).append(end)
            rails = list(zip(*by_host.values()))
            for ring, count in [*((rail, len(rails)) for rail in rails), *((own, 1) for own in by_host.values())]:
                if len(ring) > 1:
                    steps += zip(ring, [*ring[1:], ring[0]])
                    stripes += [count] * len(ring)
        gbyte_s = min(rate * count for rate, count in zip(self.rates(steps), stripes))
        ranks = max(map(len, groups))
        moved = {"all_reduce": 2 * (ranks - 1) / ranks, "sendrecv": 1}.get(op, (ranks - 1) / ranks)
        return 20 + size * moved / (0.9 * gbyte_s * 1000)

    def time_collective(self, op, groups, timings):
        assert not self.pinned or len({end.host for end in self.ends}) == 1
        self.clock_s += self.connect_s * (groups != self.connected)
        self.connected = groups
        times = [self.noisy(self.collective_us(op, groups, timing.size_bytes)) for timing in timings]
        self.clock_s += sum(time * (1 + t.calls * t.samples) for time, t in zip(times, timings)) / 1e6
        return times

    def time_gpus(self, seconds):
        self.clock_s += seconds
        readings = {}
        for number, end in enumerate(self.ends):
            gpu = self.t.host(end.host).layout.gpu_by_id[end.gpu]
            speed = self.slow.get((end.host, end.gpu, "matmul"), 1)
            shapes = [(8192, 8192, 8192), (16, 8192, 8192), (256, 256, 256)]
            matmuls = tuple((*shape, topology.matmul_time_us(gpu, *shape) / speed) for shape in shapes)
            readings[number] = GpuReadings(tool="simulation", matmuls=matmuls, memory_gbyte_s=3000)
        return readings

    def time_host_copies(self, ends):
        self.clock_s += 0.1
        rates = [55 * self.slow.get((self.ends[end].host, self.ends[end].gpu, "copies"), 1) for end in ends]
        return {end: (rate, rate) for end, rate in zip(ends, rates)}


def leaves_of(t):
    """The hosts by leaf, in a form to compare. Without a fabric there is one group."""
    by_leaf = {}
    for host in t.hosts:
        by_leaf.setdefault(frozenset(t.fabric.leaves(host.name)) if t.fabric else None, set()).add(host.name)
    return {frozenset(hosts) for hosts in by_leaf.values()}
