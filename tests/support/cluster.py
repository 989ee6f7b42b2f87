"""A real Kubernetes of one node, with a registry, in namespaces of its own. Nothing leads off its network.

with running_cluster(folder) as cluster:
    cluster.kubectl.output("get", "nodes")

It needs root, and version 1 of cgroups. A program reaches it by running behind `cluster.enter`.
"""

from __future__ import annotations

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.container_tools import Tool
from tests.support.images import entry, read_layout, tar_layer
from tests.support.parts import MissingPart, busybox_layer, part, program
from tests.support.registry import running_registry
from tests.support.tls import make_certificates

NODE = "198.51.100.1"
MIRROR = f"http://{NODE}:5000"
# Each is a context too. `developer` may do nothing until a test binds a role.
_USERS = {"admin": "system:masters", "developer": "developers"}
_CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids")

# A kubelet takes the machine for its own. So it sees the machine's files and settings read-only, scratch files for
# the settings that it insists on, and our cgroups as the roots.
_SEAL = """
mount -n --bind "$PWD" "$PWD"; cd "$PWD"
mount -n -t tmpfs none cgroups
for each; do
    name=${each%%=*}; mkdir "cgroups/$name"; mount -n --bind "${each#*=}" "cgroups/$name"
done
umount -n -l /sys
mount -n -t sysfs -o ro none /sys
mount -n --move cgroups /sys/fs/cgroup
for name in var/lib var/log dev/shm; do mkdir -p "own/$name"; mount -n --bind "own/$name" "/$name"; done
mount -n --bind /proc/sys /proc/sys
mount -n --bind /proc/sys/net /proc/sys/net
mount -n -o remount,bind,ro /proc/sys
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \\
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ ! -e "/proc/sys/$name" ] || { echo 0 > "own/${name##*/}"; mount -n --bind "own/${name##*/}" "/proc/sys/$name"; }
done
mount -n -o remount,bind,ro /
mount -n -t tmpfs none /run
export TMPDIR=/run
"""
_START = f"""
hostname node
ip link set lo up
ip link add out type veth peer name beyond
ip address add {NODE}/32 dev out
ip link set out up
ip link set beyond up
docker-registry serve registry.json > registry.log 2>&1 &
containerd --config containerd.toml > containerd.log 2>&1 &
etcd --data-dir /run/etcd > etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address {NODE} \\
    --tls-cert-file server.pem --tls-private-key-file server.key --token-auth-file tokens.csv \\
    --authorization-mode RBAC --allow-privileged --service-cluster-ip-range 203.0.113.0/24 \\
    --service-account-issuer tests --service-account-key-file server.pem \\
    --service-account-signing-key-file server.key --kubelet-preferred-address-types InternalIP \\
    > apiserver.log 2>&1 &
until kubectl --kubeconfig kubeconfig get --raw /readyz > /dev/null 2>&1; do sleep 0.5; done
alone="--kubeconfig kubeconfig --leader-elect=false --secure-port 0"
kube-controller-manager $alone --flex-volume-plugin-dir /run/volumes > controllers.log 2>&1 &
kube-scheduler $alone > scheduler.log 2>&1 &
kubelet --kubeconfig kubeconfig --config kubelet.json --node-ip {NODE} > kubelet.log 2>&1 &
wait
"""
_CONTAINERD = """
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/run/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
registry.config_path = "{folder}/hosts"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/run/volumes",
}
_POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.128/25", "routes": [{"dst": "0.0.0.0/0"}]}}
    ],
}


class Cluster(NamedTuple):
    network: str  # its namespace
    enter: list[str]
    env: dict[str, str]  # with which a plain `kubectl` finds it
    kubectl: Tool  # as `admin`


@contextmanager
def running_cluster(folder: Path) -> Iterator[Cluster]:
    programs = part("kubernetes") / "bin"
    path = f"{programs}:{part('docker')}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    with ExitStack() as stack:
        cgroups = stack.enter_context(_own_cgroups())
        stack.callback(shutil.rmtree, folder / "own", ignore_errors=True)
        _configure(folder)
        join = "".join(f"echo $$ > {shlex.quote(str(each))}/cgroup.procs; " for each in cgroups.values())
        command = ["setpriv", "--pdeathsig", "KILL", "sh", "-ec", f'{join}exec "$@"', "sh", "unshare", "--cgroup"]
        command += ["--net", "--uts", "--ipc", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command += ["sh", "-ec", _SEAL + _START, "sh", *(f"{name}={each}" for name, each in cgroups.items())]
        log = stack.enter_context((folder / "cluster.log").open("wb"))
        environment = {"PATH": path, "HOME": "/run"}
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        network = f"/proc/{process.pid}/ns/net"
        while process.poll() is None and os.readlink(network) == os.readlink("/proc/self/ns/net"):
            time.sleep(0.01)
        enter = [program("nsenter"), f"--net={network}"]
        env = {"KUBECONFIG": str(folder / "kubeconfig"), "KUBECACHEDIR": str(folder / "own/cache"), "PATH": path}
        client = [*enter, "env", "-i", *(f"{name}={value}" for name, value in env.items()), "kubectl"]
        kubectl = Tool(folder / "bin/kubectl", f'exec {shlex.join(client)} "$@"')
        deadline = time.monotonic() + 150
        while kubectl("get", "node/node", "-o=jsonpath={.metadata.name}{.spec.taints}").stdout != "node":
            if process.poll() is not None or time.monotonic() > deadline:
                logs = [f"{each.name}:\n{each.read_text()[-1000:]}" for each in sorted(folder.glob("*.log"))]
                raise RuntimeError("\n".join(["the cluster did not start", *logs]))
            time.sleep(0.5)
        yield Cluster(network, enter, env, kubectl)


@contextmanager
def _own_cgroups() -> Iterator[dict[str, Path]]:
    """A new cgroup for each controller, below the one that this process is in."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    ours = {name: path for _, names, path in lines for name in names.split(",") if name in _CONTROLLERS}
    if os.geteuid() or len(ours) < len(_CONTROLLERS):
        raise MissingPart("the test cluster needs root, and a machine with version 1 of cgroups")
    leaf = f"dsh-cluster-{os.urandom(4).hex()}"
    made = {name: Path(f"/sys/fs/cgroup/{name}{path}", leaf) for name, path in ours.items()}
    try:
        for each in made.values():
            each.mkdir(exist_ok=True)
        for name in ("cpuset.cpus", "cpuset.mems"):
            (made["cpuset"] / name).write_text((made["cpuset"].parent / name).read_text())
        yield made
    finally:
        deadline = time.monotonic() + 60
        while left := [each for each in made.values() if each.exists()]:  # busy until its last process has gone
            assert time.monotonic() < deadline, f"cannot remove {left}"
            subprocess.run(["find", *left, "-depth", "-type", "d", "-delete"], capture_output=True)
            time.sleep(0.1)


def _debian_with_slirp4netns() -> list[bytes]:
    debian = read_layout(part("debian"))
    base = gzip.decompress(debian.blobs[json.loads(debian.manifest)["layers"][0]["digest"]])
    needed = subprocess.check_output(["ldd", program("slirp4netns")], text=True)
    files = {f"usr/lib/{name}": path for name, path in re.findall(r"(lib(?:glib|slirp|seccomp)\S+) => (\S+)", needed)}
    files["usr/bin/slirp4netns"] = program("slirp4netns")
    return [base, tar_layer([entry(name, Path(path).read_bytes(), mode=0o755) for name, path in files.items()])]


def _configure(folder: Path) -> None:
    for name in ("cgroups", "cni", "hosts/docker.io", "own/registry"):
        (folder / name).mkdir(parents=True)
    with running_registry(folder / "own/registry") as registry:
        registry.push_standard_images()
        pause = {"Entrypoint": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]}
        registry.push_layers("library/pause", [busybox_layer()], pause)
        registry.push_layers("library/debian:slirp4netns", _debian_with_slirp4netns(), compression="none")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(make_certificates(folder).authority)}
    tokens = {user: os.urandom(16).hex() for user in _USERS}
    files = {
        "kubeconfig": {
            "clusters": [{"name": "tests", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}} for user, token in tokens.items()],
            "contexts": [{"name": user, "context": {"cluster": "tests", "user": user}} for user in _USERS],
            "current-context": "admin",
        },
        "registry.json": {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": f"{folder}/own/registry/storage"}},
            "http": {"addr": ":5000"},
        },
        "kubelet.json": _KUBELET,
        "cni/pods.conflist": _POD_NETWORK,
        "tokens.csv": "".join(f"{tokens[user]},{user},{user},{group}\n" for user, group in _USERS.items()),
        "containerd.toml": _CONTAINERD.format(folder=folder, plugins=part("kubernetes") / "cni/usr/lib/cni"),
        "hosts/docker.io/hosts.toml": f'server = "{MIRROR}"\n[host."{MIRROR}"]\n',
    }
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
