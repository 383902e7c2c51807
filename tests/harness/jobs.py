"""Runs a workload's own command as a local process, with its mounts and its service account."""

import base64
import importlib.util
import py_compile
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .https import LOOPBACK
from .objects import manifest, name_of, namespace_of
from .proxy import Proxy
from .waiting import wait_until

FAST = {"GPUGEN_POLL": 0.05, "GPUGEN_RUN_FOR": 60, "GPUGEN_LEASE": 2, "GPUGEN_REST": 1, "GPUGEN_RESTS_PER_COST": 0}
DRAINING = ("PodsRunning", "PodUnevictable", "EvictionRefused")
"""The reasons that may be logged as soon as a drain is decided on, before its cordon is written."""
SHARED_MEMORY = "/dev/shm"
_BYTECODE = {}


@dataclass(frozen=True)
class Outcome:
    code: int = 0
    """The exit code; -9 after a kill."""
    log: str = ""
    requests: list = field(default_factory=list, repr=False)

    @property
    def writes(self):
        return [request for request in self.requests if request.is_write]

    def assert_logged(self, code, *facts):
        """A line must end with this reason code and name all these facts, such as a node and a pod."""
        assert lines_with(self.log, code, *facts), f"no line has [{code}] and {facts}:\n{self.log}"


class LocalPod:
    """The pod of a Deployment or a Job. Its mounts are frozen when it is made, so it can run an old plan later."""

    def __init__(self, cluster, workload):
        self.cluster, self.name, self.namespace = cluster, name_of(workload), namespace_of(workload)
        self.spec = workload["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.root = Path(tempfile.mkdtemp(dir=cluster.folder))
        self._once = ("--once",) if workload["kind"] == "Deployment" else ()
        (self.root / SHARED_MEMORY.lstrip("/")).mkdir(parents=True)
        # Pod security admission judges pods, and only warns about their templates.
        cluster.api.create(manifest("Pod", self.name, self.namespace, spec=self.spec), dry_run=True)
        self.refresh_mounts()

    def refresh_mounts(self):
        """Mount the ConfigMaps and Secrets as they are now, as the kubelet does within a minute or two."""
        volumes = {volume["name"]: volume for volume in self.spec.get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            self._mount(mount, self._files(volumes[mount["name"]]))

    def start(self, *args, **options):
        """Start one run: a Deployment's command gets `--once`."""
        return Run(self, (*self._once, *args), **options)

    def loop(self, **options):
        """Start the command as it is written."""
        return Run(self, (), **options)

    def is_ready(self):
        return subprocess.run(self._local(self.container["readinessProbe"]["exec"]["command"])).returncode == 0

    def run(self, *args, **options):
        return self.start(*args, **options).wait()

    def token(self):
        return self.cluster.api.token_of(self.spec["serviceAccountName"], self.namespace)

    def command(self):
        return self._local(self.container["command"] + self.container.get("args", []))

    def _local(self, command):
        program, *args = command
        if Path(program).name != "python3":
            raise ValueError(f"only python3 can be run here, not {program}")
        return [sys.executable, "-I", "-S", *map(self.relocate, args)]

    def environment(self):
        return {variable["name"]: self.relocate(variable["value"]) for variable in self.container.get("env", [])}

    def relocate(self, text):
        """Point every path that leads into a mount at its local copy."""
        paths = [SHARED_MEMORY, *(mount["mountPath"] for mount in self.container.get("volumeMounts", []))]
        mounts = "|".join(re.escape(path.rstrip("/")) for path in paths)
        return re.sub(rf"(?<![\w./-])({mounts})(?![\w.-])", lambda path: f"{self.root}{path[1]}", text)

    def _files(self, volume):
        if source := volume.get("configMap"):
            kind, name = "ConfigMap", source["name"]
        else:
            source = volume["secret"]
            kind, name = "Secret", source["secretName"]
        read = self.cluster.api.find if source.get("optional") else self.cluster.api.get
        found = read(kind, name, self.namespace) or {}
        decode = base64.b64decode if kind == "Secret" else str.encode
        files = {key: decode(value) for key, value in found.get("data", {}).items()}
        files |= {key: base64.b64decode(value) for key, value in found.get("binaryData", {}).items()}
        if items := source.get("items"):
            wanted = [item for item in items if item["key"] in files or not source.get("optional")]
            return {item["path"]: files[item["key"]] for item in wanted}
        return files

    def _mount(self, mount, files):
        target = self.root / mount["mountPath"].lstrip("/")
        if "subPath" in mount:
            _write(target, files[mount["subPath"]])
            return
        # The kubelet's layout, which surprises programs that list the folder: links into a hidden directory.
        target.mkdir(parents=True, exist_ok=True)
        snapshot = Path(tempfile.mkdtemp(prefix="..", dir=target))
        for path, content in files.items():
            _write(snapshot / path, content)
        (target / "..data_tmp").symlink_to(snapshot.name)
        (target / "..data_tmp").replace(target / "..data")
        for entry in {Path(path).parts[0] for path in files}:
            if not (target / entry).is_symlink():
                (target / entry).symlink_to(f"..data/{entry}")


class Run:
    """One process of a pod. `direct` is for benchmarks: no proxy and no bytecode. Other options are the proxy's."""

    def __init__(self, pod, args, *, env=None, direct=False, **interference):
        self._pod, plane = pod, pod.cluster.plane
        self._folder = Path(tempfile.mkdtemp(prefix="pod-", dir=pod.cluster.folder))
        self._account = self._folder / "serviceaccount"
        _write(self._account / "ca.crt", plane.certificates.ca.read_bytes())
        _write(self._account / "namespace", pod.namespace.encode())
        self.rotate_token()

        if not direct:
            _add_bytecode(pod.root)
        self._proxy = None if direct else pod.cluster.adopt(Proxy(plane, kill=self.kill, **interference))
        self.requests = [] if direct else self._proxy.requests
        environment = {
            "HOSTNAME": f"{pod.name}-{self._folder.name[4:]}",
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": (self._proxy or plane).port,
            "GPUGEN_SERVICE_ACCOUNT": self._account,
            **pod.environment(),
            **FAST,
            **(env or {}),
        }
        with (self._folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*pod.command(), *args],
                env={name: str(value) for name, value in environment.items()},
                cwd=pod.root / pod.container.get("workingDir", "").lstrip("/"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        pod.cluster.on_close(self.kill)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def wait(self, timeout=90):
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"still running after {timeout} s:\n{self.kill().log}") from None
        return Outcome(self.process.returncode, self.log, self.requests)

    def finish(self, code=0):
        """Wait for the end, which must come with this exit code."""
        outcome = self.wait()
        assert outcome.code == code, outcome.log
        assert "Traceback" not in outcome.log
        return outcome

    def wait_for(self, code, *facts, timeout=60):
        """Wait for a line that ends with this reason code and names all these facts."""
        try:
            wait_until(lambda: not self.running or lines_with(self.log, code, *facts), timeout=timeout)
        finally:
            Outcome(log=self.log).assert_logged(code, *facts)
        if code in DRAINING and self._proxy:
            self._await_next_decision()

    def _await_next_decision(self):
        earlier = len(self.requests)

        def has_listed_pods():
            return any(request.path == "/api/v1/pods" for request in self.requests[earlier:])

        wait_until(lambda: not self.running or has_listed_pods(), "the agent to look at the pods again", timeout=60)

    def wait_for_log(self, text, timeout=60):
        """For a line without a reason code, as the released agent writes them."""
        try:
            wait_until(lambda: not self.running or text in self.log, timeout=timeout)
        finally:
            assert text in self.log, f"{text!r} is not in the log:\n{self.log}"

    def terminate(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        return self.wait()

    def rotate_token(self):
        token = self._pod.token()
        _write(self._folder / "token", token.encode())
        (self._folder / "token").replace(self._account / "token")
        return token


def lines_with(log, code, *facts):
    return [line for line in log.splitlines() if line.endswith(f"[{code}]") and all(fact in line for fact in facts)]


def _add_bytecode(root):
    """Compile each module once for all tests. A real pod compiles them at every start, which takes half a second."""
    for source in (path for path in root.rglob("*.py") if path.is_symlink()):
        cached, content = Path(importlib.util.cache_from_source(source)), source.read_bytes()
        if content not in _BYTECODE:
            py_compile.compile(source, cached, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
            _BYTECODE[content] = cached.read_bytes()
        if not cached.exists():
            _write(cached, _BYTECODE[content])


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
