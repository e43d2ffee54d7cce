import io
import socket
import tarfile

import pytest

import topology
from tests.support.fakes import clean_environment, gputopo
from tests.support.machines import ALL, GB200, H100, MIG
from tests.support.sysfs import amd, hgx
from topology import TopologyError, path
from topology.host.detection import view_of
from topology.system import archive
from topology.system.anonymize import anonymize
from topology.system.capture import MEMBER, Recorder, Replay


def captured(tmp_path, env, *options):
    assert gputopo("capture", "--out", tmp_path / "c.tar.gz", *options, env=env).returncode == 0
    return tmp_path / "c.tar.gz"


def content_of(capture):
    with tarfile.open(capture) as tar:
        return tar.extractfile(MEMBER).read().decode()


def tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as out:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            member.size = len(content) if member.isfile() else 0
            out.addfile(member, io.BytesIO(content) if member.isfile() else None)
    return packed.getvalue()


@pytest.mark.parametrize("name", [*ALL, "smi", "this machine"])
def test_replay_gives_the_live_result_byte_for_byte(fakes, tmp_path, name):
    env = fakes.environment(ALL.get(name, H100), nvml=name != "smi", CUDA_VISIBLE_DEVICES="0,2")
    env = clean_environment() if name == "this machine" else env
    if name == "this machine" and topology.discover().hosts[0].gpus:
        pytest.skip("a real GPU's clocks change between two runs")
    live, replayed = gputopo("detect", env=env), gputopo("detect", "--from", captured(tmp_path, env))
    assert (replayed.returncode, replayed.stdout) == (live.returncode, live.stdout)
    assert '"gputopo"' in live.stdout


@pytest.mark.parametrize("nvml", [True, False])
def test_anonymizing_removes_identities_and_keeps_the_machine(fakes, tmp_path, nvml):
    env = fakes.environment(GB200, nvml=nvml, CUDA_VISIBLE_DEVICES=GB200.uuid(2)[:9], API_TOKEN="hunter2")
    capture = captured(tmp_path, env, "--anonymize")
    here = topology.discover().hosts[0]
    secrets = [f'"{socket.gethostname()}"', here.boot_id, here.address, GB200.uuid(0)[4:], "00ff00aa", "165000000"]
    assert [s for s in (*secrets, "hunter2", "someone") if s and s in content_of(capture)] == []
    t = topology.read(capture)
    assert ([rank.gpu for rank in t.ranks], path(t, "gpu0", "gpu1").kind) == (["gpu2"], "NV18")
    assert t.hosts[0].nvlink_domain.endswith(".7")


def test_one_key_keeps_hosts_apart_and_their_domain_one(fakes, tmp_path):
    environments = [fakes.environment(GB200.but(serial=name), GPUTOPO_HOSTNAME=name) for name in "ab"]
    t = topology.merge(topology.read(captured(tmp_path, env, "--key", "k")) for env in environments)
    assert (len(t.hosts), path(t, 0, 4).kind) == (2, "NV18")


def test_anonymizing_keeps_zero_as_none_and_a_slice_selected(fakes, tmp_path):
    assert topology.read(captured(tmp_path, fakes.environment(H100), "--anonymize")).hosts[0].nvlink_domain is None
    env = fakes.environment(MIG, CUDA_VISIBLE_DEVICES=MIG.uuid("0/1", "MIG"))
    assert [rank.partition for rank in topology.read(captured(tmp_path, env, "--anonymize")).ranks] == ["mig1"]


@pytest.mark.parametrize("tree", [amd(), hgx(H100)], ids=["amd", "nics"])
def test_anonymizing_sysfs_keeps_the_layout(tree):
    system = tree.system()
    system.has_drivers, system.environment = True, lambda: {"ROCR_VISIBLE_DEVICES": "GPU-a0b0c0d0e0f01002"}
    real = view_of(recorder := Recorder(system))
    masked = view_of(Replay(anonymize(recorder.capture, b"key")))
    assert view_of(Replay(recorder.capture)) == real
    assert (masked.host.layout, masked.visible) == (real.host.layout, real.visible)
    assert not any(secret in masked.host.model_dump_json() for secret in ("a0b0c0d0", "a088c203", "0000000000000abc"))


def test_a_newer_capture_asks_for_an_upgrade(read):
    with pytest.raises(TopologyError, match="upgrade"):
        read(tar({MEMBER: b'{"format": "gputopo-capture", "version": 2}'}))


def test_links_lead_nowhere_outside_an_archive_or_a_folder(read, tmp_path):
    (tmp_path / "secret").write_text("PRETTY_NAME=secret")
    links = {"etc/os-release": f"../../../../../..{tmp_path}/secret", "proc/meminfo": "/proc/meminfo"}
    tree = hgx(H100)
    del tree.files["/proc/meminfo"]
    tree.links |= {f"/{name}": target for name, target in links.items()}
    for evidence in (tar({"proc/cpuinfo": b"processor: 0\n", "../up": b"", **links}), tree):
        (host,) = read(evidence).hosts
        assert (host.software, host.memory_bytes) == (None, None)
    assert not (tmp_path.parent / "up").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 2), ("MAX_UNPACKED_BYTES", 1000), ("MAX_DEPTH", 1)])
def test_an_archive_past_a_limit_is_refused(read, monkeypatch, limit, value):
    monkeypatch.setattr(archive, limit, value)
    with pytest.raises(TopologyError, match="the limit"):
        read(tar({f"a/b/{n}": bytes(1000) for n in range(3)}))


def test_a_cut_off_archive_is_refused(read):
    with pytest.raises(TopologyError, match="damaged or cut-off"):
        read(tar({"a": bytes(range(256)) * 99})[:-30])


def test_anonymizing_drops_names_that_people_gave():
    tree = hgx(H100)
    tree.ethernet("00 00:02.0 02:00.0", "maria-uplink")
    tree.write("/etc", **{"os-release": 'PRETTY_NAME="maria\'s Debian"\nID=debian\nVERSION_ID="12"\nBUILT_BY=maria'})
    system = tree.system()
    system.has_drivers = True
    view_of(recorder := Recorder(system))
    masked = anonymize(recorder.capture, b"key")
    assert "maria" not in masked.model_dump_json()
    host = view_of(Replay(masked)).host
    assert (len(host.nics), host.software.distribution) == (10, "debian 12")
