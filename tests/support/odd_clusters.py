"""Seeded random clusters, with the oddities of real ones: dead and slow NICs, missing, moved and unrated cables."""

import random

from tests.support.clusters import with_host, with_part
from topology import synthesize
from topology.model.fabric import Cable


def odd_cluster(seed):
    rng = random.Random(seed)
    gpu = rng.choice(["H100-SXM", "MI300X", "L40S", "V100-SXM2-32GB", "GB200"])
    hosts, gpus, nics = rng.choice([2, 4, 6]), 4 if gpu == "GB200" else 8, rng.choice([1, 2, 4])
    options = rng.choice([{}, {"hosts_per_leaf": 1}, *[{"fabric": "rail", "hosts_per_leaf": n} for n in (1, 2, 6)]])
    domain_hosts = rng.choice([1, 2]) if gpu == "GB200" else 1
    t = synthesize(gpu, hosts, gpus, nics_per_host=nics, nvlink_domain_hosts=domain_hosts, **options)

    for _ in range(rng.randrange(4)):
        fault = rng.choice([{"active": False}, {"rate_gbit_s": 100}, {"rate_gbit_s": 800}, {"rate_gbit_s": None}])
        t = with_part(t, rng.randrange(hosts), "nics", f"nic{rng.randrange(nics)}", **fault)
    if rng.random() < 0.2:
        other = synthesize("A100-SXM-80GB", gpus_per_host=gpus, nics_per_host=nics).hosts[0].layout
        t = with_host(t, 1, lambda host: host.replace(layout=other))
    if t.fabric and t.fabric.switches:
        t = t.replace(fabric=t.fabric.replace(cables=odd_cables(t.fabric, rng), ports=odd_ports(t.fabric, rng)))
    return t


def odd_cables(fabric, rng):
    share_kept = rng.choice([0, 0.7, 1])
    cables = {}
    for cable in fabric.cables:
        if rng.random() < share_kept:
            rate = rng.choice([cable.rate_gbit_s] * 5 + [100, None])
            cables[frozenset((cable.a, cable.b))] = cable.replace(rate_gbit_s=rate, basis=rate and cable.basis)
    if len(fabric.switches) > 1 and rng.random() < 0.4:  # one more cable, which may join two leaves
        a, b = (switch.id for switch in rng.sample(fabric.switches, 2))
        cables[frozenset((a, b))] = Cable(a=a, b=b, rate_gbit_s=200, basis="reported")
    return tuple(cables.values())


def odd_ports(fabric, rng):
    ports = []
    for port in fabric.ports:
        moved = port.replace(switch=rng.choice(fabric.switches).id)
        ports += rng.choices([[port], [], [moved], [port.replace(rate_gbit_s=50)]], weights=[12, 1, 1, 1])[0]
    return tuple(ports)
