"""Finding a node and pairing with it, through a real Avahi and a real sshd, on a private network."""

import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import pytest

from noctule import InputError
from noctule.network.entries import add_entry, node_entries
from noctule_protocol import keys
from tests.capture import rig
from tests.network.namespaces import private_network

# `ip netns exec` also makes a mount namespace, so these mounts are the service's alone.
AVAHI = """mount -t tmpfs none /run && mount --bind "$0" /etc/avahi/services &&
exec avahi-daemon --file="$1" --no-drop-root --no-chroot --no-rlimits"""
SSHD = 'mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec /usr/sbin/sshd -D -e -f "$0"'


def start_node(stack, machine, folder, name) -> str:
    """Returns the node's own command."""
    (folder / "services").mkdir(parents=True)
    (folder / "node.toml").write_text(
        f'name = "{name}"\nkeys = "keys"\navahi_services = "services"\nwav = "../noise/node01.wav"\n'
    )
    command = [sys.executable, "-m", "noctule_node", f"--config={folder / 'node.toml'}"]
    stack.enter_context(machine.running(*command, "--repeat=seamless"))
    rig.until((folder / "services" / "noctule.service").exists)
    return shlex.join(command)


def noctule_on(host, *arguments) -> subprocess.CompletedProcess:
    command = host.command(*rig.NOCTULE, *arguments)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)


@pytest.fixture
def cage(tmp_path):
    rig.write_noise(tmp_path / "noise", rig.cage_of(1))
    path = rig.save_array(rig.cage_of(1), tmp_path / "cage.toml")
    path.write_text("# measured on Tuesday\n" + path.read_text())
    return path


@pytest.mark.system
def test_discover_writes_what_avahi_announces(tmp_path, cage):
    with private_network(2) as (host, machines), ExitStack() as stack:
        assert "No node answered" in noctule_on(host, "discover", "--seconds=0.2").stderr
        for machine, name in zip(machines, ("node01", "spare"), strict=True):
            start_node(stack, machine, tmp_path / name, name)
            settings = tmp_path / name / "avahi.conf"
            settings.write_text(f"[server]\nhost-name={name}\nenable-dbus=no\n")
            stack.enter_context(machine.running("sh", "-c", AVAHI, tmp_path / name / "services", settings))
        rig.until(lambda: "Found 2" in noctule_on(host, "discover", f"--array={cage}").stdout)
        known, new = tomllib.loads(cage.read_text())["nodes"]
        key = keys.load(tmp_path / "spare" / "keys" / "node.key").public
        paired = rig.with_node(rig.cage_of(1), "node01", address=known["address"], public_key=key)
        rig.until(
            lambda: (
                "Found 2" in noctule_on(host, "discover", "--array", rig.save_array(paired, cage.with_stem("b"))).stdout
            )
        )
    (moved,) = tomllib.loads(cage.with_stem("b").read_text())["nodes"]  # a paired entry follows its key, not its name
    assert (known["address"], "position_m" in known) == (f"tcp://{machines[0].ip}:7401", True)
    assert new == {"name": "spare", "address": f"tcp://{machines[1].ip}:7401"}
    assert moved["address"] == f"tcp://{machines[1].ip}:7401"
    assert "# measured on Tuesday" in cage.read_text()


@pytest.mark.system
def test_pairing_is_one_command_and_admits_only_that_host(tmp_path, cage, monkeypatch):
    for name in ("user", "server"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    (tmp_path / "sshd.conf").write_text(
        f"HostKey {tmp_path}/server\nAuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nPermitRootLogin yes\n"
    )
    options = [
        "StrictHostKeyChecking=no",
        f"UserKnownHostsFile={tmp_path}/known",
        "BatchMode=yes",
        "IdentitiesOnly=yes",
    ]
    with private_network(2) as (host, machines), ExitStack() as stack:
        commands = [start_node(stack, each, tmp_path / each.ip, "node01") for each in machines]
        for machine in machines:
            stack.enter_context(machine.running("sh", "-c", SSHD, tmp_path / "sshd.conf"))
            rig.until(lambda machine=machine: ":22 " in machine.run("ss", "-ltn"))

        def pair(number, identity="user"):
            ssh = [f"-o{option}" for option in (*options, f"IdentityFile={tmp_path / identity}")]
            login, command = f"root@{machines[number].ip}", f"--node-command={commands[number]}"
            return noctule_on(host, "pair", login, f"--array={cage}", command, *ssh)

        def record(name):
            return noctule_on(host, "record", f"--array={cage}", "--seconds=0.5", f"--out={tmp_path / name}")

        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
        assert "SSH could not log in" in pair(0, identity="server").stderr
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "owner"))
        paired = pair(0)
        assert paired.returncode == 0, paired.stderr
        text = cage.read_text()
        assert pair(0).returncode == 0
        assert "another node is paired under that name" in pair(1).stderr
        assert cage.read_text() == text
        assert record("capture").returncode == 0
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
        assert "not paired with this host" in record("stolen").stderr
    assert rig.assert_is_the_noise(tmp_path / "capture").duration_s == 0.5
    assert not (tmp_path / "stolen").exists()
    secrets = [path.read_text().strip() for path in tmp_path.rglob("*.key")]
    assert len(secrets) == 4
    assert not any(secret in text + paired.stdout + paired.stderr for secret in secrets)


def test_entries_go_into_a_new_file_and_a_bad_one_is_left_alone(tmp_path):
    path = tmp_path / "new.toml"
    for name in ("a", "b"):
        with node_entries(path) as entries:
            add_entry(entries, name)["address"] = name
    assert tomllib.loads(path.read_text()) == {"nodes": [{"name": name, "address": name} for name in "ab"]}
    for content in (b"channel,x,y,z\n1,0,0,0\n", b"nodes = 3\n", b"# 20 \xb0C\n"):
        path.write_bytes(content)
        with pytest.raises(InputError), node_entries(path) as entries:
            add_entry(entries, "a")
        assert path.read_bytes() == content
