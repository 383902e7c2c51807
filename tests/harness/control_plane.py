"""etcd, the API server, the scheduler and three controllers, as plain processes on loopback."""

import base64
import contextlib
import http.client
import itertools
import json
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from . import crds, tools
from .api import Api, ApiError
from .https import LOOPBACK, Certificates
from .objects import dig, manifest
from .waiting import wait_until

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")


class ControlPlane:
    """A context manager. Starting takes seconds and `reset` milliseconds, so tests share one."""

    def __enter__(self):
        for program in PROGRAMS:
            tools.require(program)
        self._processes = {}
        self._enforced_policies = {}
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
            stack.callback(self._stop_all)
            self._start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def kubectl(self, *args, stdin=None):
        options = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}")
        return tools.run("kubectl", *options, *args, stdin=stdin)

    def restart_api_server(self):
        """Kill it, as a crash would, and return once it is ready again on the same port."""
        self._stop("kube-apiserver")
        self._start_api_server()

    @contextlib.contextmanager
    def controller(self, name):
        """Run one more of the real controllers for a while. Several are joined by commas."""
        self._spawn("kube-controller-manager", name, controllers=name, **self._client_options)
        try:
            yield
        finally:
            self._stop(name)

    def reset(self):
        """Remove every object made since start-up.

        This goes straight to etcd: one request, which needs no namespace controller, kubelet or finalizer.
        Watchers see ordinary deletions. What was there at start-up, such as a CRD, is not restored.
        """
        deletions = [{"requestDeleteRange": {"key": key}} for key in self._keys() - self._pristine]
        self._etcd("txn", {"success": deletions})
        self.await_policies()
        wait_until(lambda: not self._scheduler_finds_a_node(), "the scheduler to forget the old nodes", timeout=60)

    def await_policies(self):
        """Wait until admission follows the policies as they are now stored. It compiles them only once a second.

        A policy made after all the others shows when: it denies one ConfigMap, whose name is never used again.
        """
        stored = self._revisions("/registry/validatingadmissionpolic")
        if stored == self._enforced_policies:
            return
        name = f"probe-{self.version()}"
        self.add_policy(name, "configmaps", f"object.metadata.name != '{name}'")

        def is_denied():
            try:
                self.api.create(manifest("ConfigMap", name, "default"), dry_run=True)
            except ApiError as error:
                return name in str(error) and "denied request" in str(error)
            return False

        wait_until(is_denied, "admission to follow the policies", timeout=60)
        self.api.delete("ValidatingAdmissionPolicyBinding", name)
        self.api.delete("ValidatingAdmissionPolicy", name)
        self._enforced_policies = stored

    def add_policy(self, name, resource, expression):
        """Deny each write to a resource of the core group for which the expression is false."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
        binding = {"policyName": name, "validationActions": ["Deny"]}
        self.api.create(manifest("ValidatingAdmissionPolicy", name, spec=policy))
        self.api.create(manifest("ValidatingAdmissionPolicyBinding", name, spec=binding))

    def placement(self, pod, namespace="default"):
        """Wait for the scheduler's verdict: a node's name, or None if the pod fits nowhere."""

        def judged():
            found = self.api.get("Pod", pod, namespace)
            conditions = dig(found, "status", "conditions", default=[])
            return any(condition["type"] == "PodScheduled" for condition in conditions) and found

        return wait_until(judged, f"the scheduler to judge {pod}", timeout=60)["spec"].get("nodeName")

    def version(self):
        """The resource version of the latest write."""
        return int(self._etcd("range", {"key": _base64("/")})["header"]["revision"])

    def _scheduler_finds_a_node(self):
        spec = {"containers": [{"name": "probe", "image": "probe"}], "tolerations": [{"operator": "Exists"}]}
        self.api.create(manifest("Pod", "probe", "default", spec=spec))
        node = self.placement("probe")
        self.api.delete("Pod", "probe", "default", grace=0)
        return node is not None

    def _start(self):
        self._etcd_port, peer_port, self.port = _free_ports(3)
        self.certificates = Certificates(self.folder)
        self.api = Api(self.port, self.certificates.client_context(), secrets.token_hex(16))
        self._write_credentials()

        client, peer = f"http://{LOOPBACK}:{self._etcd_port}", f"http://{LOOPBACK}:{peer_port}"
        self._spawn(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=client,
            advertise_client_urls=client,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            unsafe_no_fsync="true",
            heartbeat_interval=50,
            election_timeout=250,
            max_txn_ops=100_000,
            max_request_bytes=10_000_000,
        )
        self._start_api_server()
        self._spawn("kube-scheduler", **self._client_options)
        self._spawn(
            "kube-controller-manager",
            # Taint eviction needs an index that the node lifecycle controller builds. That one also taints
            # cordoned nodes, as on a real cluster, but must never miss the heartbeats that no kubelet sends.
            controllers="disruption-controller,taint-eviction-controller,node-lifecycle-controller",
            node_monitor_period="24h",
            node_monitor_grace_period="48h",
            **self._client_options,
        )
        crds.install(self)
        wait_until(lambda: self.api.find("Namespace", "default"), "the default namespace")
        self._pristine = self._keys()

    @property
    def _client_options(self):
        options = {"kubeconfig": self.kubeconfig, "secure_port": 0, "leader_elect": "false"}
        return options | {"kube_api_qps": 1000, "kube_api_burst": 1000}

    def _write_credentials(self):
        (self.folder / "tokens.csv").write_text(f"{self.api.token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{LOOPBACK}:{self.port}", "certificate-authority": str(self.certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.api.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    def _start_api_server(self):
        process = self._spawn(
            "kube-apiserver",
            etcd_servers=f"http://{LOOPBACK}:{self._etcd_port}",
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            secure_port=self.port,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.0.0.0/24",
            tls_cert_file=self.certificates.certificate,
            tls_private_key_file=self.certificates.key,
            token_auth_file=self.folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=f"https://{LOOPBACK}:{self.port}",
            service_account_key_file=self.certificates.key,
            service_account_signing_key_file=self.certificates.key,
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
            enable_priority_and_fairness="false",
            # With etcd's whole history and no cache, a watch resumes across a restart and misses nothing.
            watch_cache="false",
            etcd_compaction_interval=0,
        )

        def is_ready():
            if process.poll() is not None:
                raise RuntimeError(
                    f"kube-apiserver stopped:\n{(self.folder / 'kube-apiserver.log').read_text()[-3000:]}"
                )
            with contextlib.suppress(OSError, ApiError):
                response, _ = self.api.send("GET", "/readyz", None, {"Authorization": f"Bearer {self.api.token}"})
                return response.status == 200

        wait_until(is_ready, "the API server", timeout=120)

    def _spawn(self, program, name=None, /, **options):
        flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in options.items()]
        with (self.folder / f"{name or program}.log").open("ab") as log:
            # Collecting garbage less often trades memory for a quicker start.
            process = subprocess.Popen([tools.require(program), *flags], stdout=log, stderr=log, env={"GOGC": "300"})
        self._processes[name or program] = process
        return process

    def _stop(self, program):
        self._processes[program].kill()
        self._processes[program].wait()

    def _stop_all(self):
        for program in reversed(self._processes):
            self._stop(program)

    def _keys(self):
        return self._revisions("/registry/").keys()

    def _revisions(self, prefix):
        """When each key with this prefix was last written."""
        keys = {"key": _base64(prefix), "range_end": _base64(prefix + "~"), "keys_only": True}
        return {entry["key"]: entry["mod_revision"] for entry in self._etcd("range", keys).get("kvs", [])}

    def _etcd(self, call, body):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self._etcd_port, timeout=60)) as connection:
            connection.request("POST", f"/v3/kv/{call}", json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"etcd refused {call}: {response.read().decode()}")
            return json.load(response)


def _base64(text):
    return base64.b64encode(text.encode()).decode()


def _free_ports(count):
    """From below the range that outgoing connections draw on, as one could take a port before its server binds it."""
    first = 20_000 + os.getpid() % 1000 * 10
    return list(itertools.islice(filter(_is_free, itertools.count(first)), count))


def _is_free(port):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind((LOOPBACK, port))
        return True
    return False
