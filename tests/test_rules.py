"""Every rule of `gpugen check`: mistakes that give exactly one finding of it, and near misses that give none.

A case is an inventory with one SLOT, what makes it wrong there, and what makes it right.
"""

from typing import NamedTuple

import pytest

from gen.products import PRODUCTS


class Case(NamedTuple):
    rule: str
    inventory: str
    wrong: str
    right: str
    says: str
    files: dict | None = None


T4 = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [n1], SLOT}}"
A100 = "pools: {a: {gpu: A100-80GB, gpusPerNode: 2, nodes: [n1], SLOT}}"
MI300X = "pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1], SLOT}}"
TWO_POOLS = "pools: {a: &p {gpu: A100-80GB, gpusPerNode: 2, nodes: [n1]}, b: {<<: *p, nodes: [n2], SLOT}}"
NODES = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [SLOT]}}"
MODEL = "pools: {a: {gpusPerNode: 1, nodes: [n1], SLOT}}"
DRIVEN = MODEL.replace("SLOT", "driver: 580.105.08, SLOT")
DRIVER_SETTINGS = DRIVEN.replace("SLOT", "gpu: T4") + "\nnvidia: {driver: {SLOT}}"
SELECTOR = "pools: {a: {gpu: T4, gpusPerNode: 1, timeSlicing: 2, labels: {team: x}, selector: {SLOT}}}"
AGENTLESS = "agent: false\npools: {a: {gpu: T4, gpusPerNode: 1, selector: {k: v}, SLOT}}"
SECTION = "pools: {}\nSLOT"
OWN_ROLLOUT = T4.replace("SLOT", "rollout: {busyNodes: evict}") + "\nrollout: {SLOT}"
WINDOW = OWN_ROLLOUT.replace("SLOT", "windows: [{SLOT}]")
ZONE = WINDOW.replace("SLOT", "from: 22:00, to: 06:00, timeZone: SLOT")
NIGHTS = WINDOW.replace("SLOT", "days: [Sat], from: 22:00, to: 06:00, timeZone: Europe/Paris")
NIGHTS += "\nagent: {schedule: SLOT}"
METRICS = "pools: {}\nmonitoring: {metrics: [SLOT]}"
MIXED = "\nnvidia: {migStrategy: mixed}"
HELM = "\nnvidia: {clusterPolicy: cluster-policy}"
BARE_PLUGIN = "\nnvidia: {helm: {chart: nvidia-device-plugin}}"
MIXED_NAMING = "\namd: {resourceNaming: mixed}"
CLOUD_PAK = "\ncloudPak: {url: 'https://cpd.example.com', credentialsSecret: cpd, runtimes: {%s}}"
RUNTIME = CLOUD_PAK % "r: {base: b, pools: [a]}"
ONE_GPU = "{devices: [%s], slices: {7g.80gb: 1}}"
USERS = """pools:
  a: {gpu: A100-80GB, gpusPerNode: 2, nodes: [n1]}
  b: {gpu: A100-80GB, gpusPerNode: 3, nodes: [n2], mig: [{devices: [0], slices: {3g.40gb: 2}}]}
  auto: {gpu: T4, gpusPerNode: 1, selector: {k: v}, timeSlicing: 2, taints: [k:NoSchedule]}
nvidia: {migStrategy: mixed}
"""
QUEUE = USERS + "kueue: {queues: {q: {namespaces: [n], SLOT}}}"
SETS = "openshift: 4.20\npools: {a: {gpu: A100-80GB, gpusPerNode: 2, machineSets: [s], SLOT}}"
SCALED = SETS.replace("SLOT", "taints: [k:NoSchedule], autoscale: {min: 0, max: 4}, SLOT")
QUOTA = USERS + "quotas: {n: {SLOT}}"
PROFILE = USERS + "hardwareProfiles: {p: {SLOT}}"
QUEUED = PROFILE + "\nkueue: {queues: {q: {namespaces: [n], pools: {a: 1}}}}"
OPEN = QUEUED.replace("[n]", "all")
MANY = {f"p{number}": {"gpu": "T4", "gpusPerNode": 1, "nodes": []} for number in range(17)}

# fmt: off
CASES = [
    Case("needs-agent", AGENTLESS.replace("selector: {k: v}, ", ""), "nodes: [n1]", "selector: {k: v}", "a `selector`"),
    Case("needs-agent", AGENTLESS, "remove: {labels: [a]}", "labels: {a: b}", "`remove` needs the agent"),
    Case("needs-agent", AGENTLESS, "timeSlicing: 2", "timeSlicing: 2, describeOnly: true", "an edit of ClusterPolicy"),
    Case("needs-agent", "agent: false\n" + SECTION, "rollout: {timeout: 5m}", "rollout: {allowDriverRestart: true}",
         "`rollout.timeout` needs"),
    Case("needs-agent", "agent: false\n" + SECTION, "scheduler: {}", "", "`scheduler` needs"),
    Case("needs-agent", "agent: false\n" + SECTION, "monitoring: {alerts: true}", "monitoring: {alerts: false}",
         "`monitoring.alerts` needs"),
    Case("needs-agent", AGENTLESS.replace("SLOT", "mps: 2") + "\nSLOT", "", "ownedInGit: [clusterPolicy]",
         "helm: true"),
    Case("mig-strategy", A100 + "\nnvidia: {migStrategy: none}", "mig: all-1g.10gb", "mps: 2", "strategy none"),
    Case("invalid-alias", T4, "configAliases: [a], describeOnly: true", "describeOnly: true", "only described"),
    Case("unknown-mig-profile", A100, "earlierLayouts: [{mig: all-1g.5gb}]", "earlierLayouts: [{mig: all-1g.10gb}]",
         "all-1g.10gb"),
    Case("syntax", NODES, "gpu-[1-2]", "'gpu-[1-2]'", "a host range needs quotes"),
    Case("syntax", T4, "labels: !include labels.yaml", "labels: !!map {}", "does not know the tag !include"),
    Case("syntax", SECTION, "---\npools: {}", "# ---", "a second YAML document"),
    Case("schema", T4, "timeslice: 2", "timeSlicing: 2", "did you mean timeSlicing?"),
    Case("schema", T4, "selector: {a: b}", "labels: {a: b}", "`nodes` or a `selector`, not both"),
    Case("schema", T4, "taints: [k: NoSchedule]", "taints: [k:NoSchedule]", "remove the space after the colon"),
    Case("schema", T4, "taints: k:NoSchedule", "taints: [k:NoSchedule]", "as a list: ['k:NoSchedule']"),
    Case("schema", SECTION, "scheduler:", "scheduler: {}", "to turn bin packing on"),
    Case("schema", SECTION, "rollout: {timeout: 60}", "rollout: {timeout: 1h30m}", "a time with its unit"),
    Case("schema", SECTION, "rollout: {timeout: 0m}", "rollout: {timeout: 1s}", "`timeout` cannot be zero"),
    Case("schema", SECTION, "rollout: {maxUnavailable: 0%}", "rollout: {maxUnavailable: 100%}", "a percentage"),
    Case("schema", T4 + "\nrollout: {stalledAfter: 1h}", "rollout: {timeout: 0m}", "rollout: {timeout: 1m}", "zero"),
    Case("schema", OWN_ROLLOUT, "stalledAfter: 0h", "stalledAfter: 1h", "`stalledAfter` cannot"),
    Case("schema", T4, "rollout: {configDelay: 1m}", "rollout: {timeout: 1m}", "belongs in the cluster's `rollout`"),
    Case("schema", WINDOW, "from: 10pm, to: 6:00", "from: 22:00, to: 24:00", "a time of day"),
    Case("schema", WINDOW, "from: 22:00", "from: 22:00, to: 22:00", "needs `to`"),
    Case("schema", WINDOW, "days: [Satt], from: 1:00, to: 2:00", "days: [SAT], from: 1:00, to: 2:00", "mean Sat?"),
    Case("schema", OWN_ROLLOUT, "canary: {soak: 30}", "canary: {soak: manual}", "or manual"),
    Case("schema", SECTION + "}}", "agent: {resources: {limits: {memory: 512m}",
         "agent: {resources: {limits: {memory: 512Mi}", "a size such as"),
    Case("schema", SECTION + "}}", "agent: {resources: {requests: {memory: 1Gi}",
         "agent: {resources: {requests: {memory: 0.5Gi}", "more than its limit, 512Mi"),
    Case("schema", SECTION + "}}", "agent: {resources: {limits: {cpu: 0.01}", "agent: {resources: {limits: {cpu: 1}",
         "request, 50m"),
    Case("invalid-label", OWN_ROLLOUT, "waitFor: {a b: c}", "waitFor: {gpugen/pool: no}", "not a valid label key"),
    Case("unknown-time-zone", ZONE, "Paris", "europe/paris", "did you mean Europe/Paris?"),
    Case("unknown-time-zone", ZONE, "GMT+2", "UTC", "name a place"),
    Case("unknown-time-zone", ZONE, "../zones", "Asia/Kolkata", "no time zone '../zones'"),
    Case("schedule-ignored", NIGHTS, "'0 12 * * *'", "true", "the schedule '0 12 * * *' is ignored"),
    Case("schedule-ignored", SECTION, "agent: {schedule: '@daily'}", "agent: {schedule: false}", "rollout.windows"),
    Case("window-never-met", NIGHTS, "false", "true", "nothing starts a run"),
    Case("window-never-met", T4 + "\nagent: {schedule: false}", "rollout: {windows: [{from: 1:00, to: 0:00}]}",
         "rollout: {windows: []}", "nothing starts a run"),
    Case("alerts-unsupported", SECTION + "\nmonitoring: {alerts: true}", "openshift: 4.13", "openshift: 4.14", "4.13"),
    Case("alert-missing", SELECTOR.replace("SLOT", "a: b") + "\nmonitoring: {alerts: SLOT}", "true",
         "{nodeLabels: true}", "missing GPUs in a"),
    Case("alert-missing", NODES + "\nmonitoring: {alerts: true}", "'gpu-[1-20000]'", "'gpu-[1-5000]'", "node labels"),
    Case("alert-missing", SECTION + "\nmonitoring: {alerts: true}", "agent: {schedule: false}", "", "does not run"),
    Case("schema", SECTION, "monitoring: {alerts: }", "monitoring: {alerts: {}}", "write `alerts: true`"),
    Case("not-in-pool", "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [n1]}, "
         "b: {gpu: T4, gpusPerNode: 1, selector: {k: v}, outOfService: [SLOT]}}", "n1", "n2", "belongs to pool a"),
    Case("not-in-pool", T4, "outOfService: [n2]", "outOfService: n1", "pool a does not list n2"),
    Case("too-large", T4, "outOfService: 'n[1-9999999999]'", "outOfService: 'n[1-1]'", "1,000"),
    Case("schema", SECTION, "agent: {schedule: never}", "agent: {schedule: false}", "true or false"),
    Case("schema", SECTION, "cloudPak: {credentialsSecret: s}", "cloudPak: {}", "needs `url`"),
    Case("schema", A100, "mig: {1g.10gb: 0}", "mig: {1g.10gb: 0, 2g.20gb: 1}", "has no instances"),
    Case("schema", A100, "mig: {1g.10gb:7}", "mig: {1g.10gb: 7}", "a space after the colon"),
    Case("schema", A100 + MIXED, f"mig: {ONE_GPU % 0}", f"mig: [{ONE_GPU % 0}]", "an entry of a list"),
    Case("schema", A100, "mig: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}]", "mig: {1g.10gb: 7}",
         "for every GPU"),
    Case("schema", SELECTOR, "matchLabels: {a: b}", "a: b", "write the labels directly"),
    Case("schema", "SLOT: c/all.yaml", "extend", "extends", "did you mean extends?",
         {"inventories/c/all.yaml": "pools: {}"}),
    Case("schema", "extends: c/all.yaml\npools: {a: {mig: SLOT}}", "", "null", "`mig` is empty here",
         {"inventories/c/all.yaml": A100.replace("SLOT", "mig: all-1g.10gb")}),
    Case("mig-does-not-fit", "extends: c/all.yaml\npools: {a: {mig: {3g.40gb: 2SLOT}}}", "", ", 1g.10gb: null",
         "1g.10gb is inherited", {"inventories/c/all.yaml": A100.replace("SLOT", "mig: {1g.10gb: 7}")}),
    Case("schema", SECTION, "argocd: {repoURL: 'https://me:key@git/x'}", "argocd: {repoURL: 'ssh://git@git:22/x'}",
         "without spaces or a password"),
    Case("schema", SECTION, "argocd: {repoURL: x, server: api}", "argocd: {repoURL: x, server: 'https://api'}",
         "the API server's URL"),
    Case("unknown-mig-profile", A100, "mig: false", "mig: all-disabled", "for whole GPUs, remove `mig`"),
    Case("duplicate-key", A100, "mig: {1g.10gb: 3, 1G.10GB: 2}", "mig: {1G.10GB: 2}", "keep one spelling"),
    Case("duplicate-key", T4, "gpu: L4", "labels: {gpu: L4}", "'gpu' is set twice"),
    Case("too-large", NODES, "'n[0-50000]'", "'n[1-50000]'", "past 50,000 listed nodes"),
    Case("plan-too-large", NODES, f"'{'n' * 240}[1-16000]'", f"'{'n' * 240}[1-14000]'", "use a `selector`"),
    Case("unreadable-file", SECTION, "extends: shared.yaml", "extends: common/shared.yaml", "there is no file",
         {"inventories/common/shared.yaml": "openshift: 4.20"}),
    Case("outside-repository", SECTION, "extends: ../../shared.yaml", "extends: ../shared.yaml", "leads outside",
         {"shared.yaml": "openshift: 4.20"}),
    Case("extends-cycle", SECTION, "extends: c/back.yaml", "extends: [c/end.yaml, c/end.yaml]", "-> back.yaml ->",
         {"inventories/c/back.yaml": "extends: ../test.yaml", "inventories/c/end.yaml": "{}"}),
    Case("invalid-name", NODES, "'GPU-[1-2]'", "'gpu-[1-2]'", "did you mean gpu-[1-2]?"),
    Case("invalid-name", NODES, "n" * 254, "n" * 253, "at most 253"),
    Case("invalid-name", "pools: {SLOT: {gpu: T4, gpusPerNode: 1, nodes: []}}", "../a", "A.b_c", "not a valid name"),
    Case("invalid-name", "pools: {a: &p {gpu: T4, gpusPerNode: 1, nodes: []}, SLOT: *p}", "A", "B", "only in case"),
    Case("invalid-name", T4.replace(", SLOT", "") + CLOUD_PAK % "SLOT: {base: b, pools: [a]}", "b", "c", "overwrite"),
    Case("invalid-range", NODES, "'n[4-1]'", "'n[4-4]'", "counts downwards"),
    Case("invalid-range", NODES, "'n[1-004]'", "'n[08-100]'", "padded differently"),
    Case("invalid-label", T4, "labels: {team: a b}", "labels: {team: ''}", "not a valid label value"),
    Case("invalid-label", T4, "labels: {Example.com/A: b}", "labels: {example.com/A: b}", "not a valid label key"),
    Case("invalid-taint", T4, "taints: [k=v]", "taints: [k=v:NoSchedule]", "has no effect"),
    Case("invalid-taint", T4, "taints: [k:NoShedule]", "taints: [k:noschedule]", "did you mean NoSchedule?"),
    Case("invalid-taint", T4, "taints: [k=1:NoSchedule, k=2:NoSchedule]", "taints: [k:NoSchedule, k:PreferNoSchedule]",
         "already has a taint"),
    Case("reserved-label", T4, "labels: {nvidia.com/gpu.count: 1}", "labels: {nvidia.com/gpu: 1}", "GPU operator"),
    Case("reserved-label", T4, "labels: {nvidia.com/mig-1g.10gb.count: 7}", "labels: {mig-1g.count: 7}", "operator"),
    Case("reserved-label", T4, "labels: {nvidia.com/mig.config.state: success}", "labels: {state: x}", "operator"),
    Case("reserved-label", T4, "labels: {nvidia.com/mig.config: x}", "labels: {mig.config: x}", "is set from `mig`"),
    Case("reserved-label", MI300X, "taints: [amd-dcm=up:NoExecute]", "taints: [amd.com/gpu:NoSchedule]", "the agent"),
    Case("duplicate-node", NODES, "'n[1-3]', n3", "'n[1-3]', n03", "n3 is listed twice in pool a"),
    Case("overlapping-selectors",
         "pools: {a: &p {gpu: T4, gpusPerNode: 1, selector: {zone: x}}, b: {<<: *p, selector: {rack: r, SLOT}}}",
         "zone: x", "zone: y", "pool a also selects every node of pool b"),
    Case("unstable-selector", SELECTOR, "nvidia.com/gpu.product: Tesla-T4", "nvidia.com/gpu.family: turing", "changes"),
    Case("unstable-selector", SELECTOR, "team: y", "team: x", "changes its label team"),
    Case("unknown-gpu", MODEL, "gpu: A100", "gpu: nvidia a100 sxm4 40gb", "A100-40GB or A100-80GB"),
    Case("unknown-gpu", MODEL, "gpu: L40X, mps: 60, mig: all-1g.5gb", "gpu: l40s", "is not a known model"),
    Case("invalid-catalog", SECTION, "catalog: {X: {like: Y}}", "catalog: {X: {like: T4}}", "no model Y"),
    Case("invalid-catalog", SECTION, "catalog: {X: {migProfiles: [1g.5gb]}}", "catalog: {X: {migProfiles: [7g.40gb]}}",
         "the profile that fills the GPU"),
    Case("invalid-catalog",
         "pools: {a: &p {gpu: GB200, gpusPerNode: 4, nodes: [], mig: all-balanced}, b: {<<: *p, gpu: GB200-189GB}}"
         "\nSLOT" + MIXED, "", "catalog: {GB200-189GB: {pciIds: []}}", "catalog: {GB200-189GB: {pciIds: []}}"),
    Case("mig-unsupported", T4, "mig: all-1g.5gb", "mig: all-disabled", "T4 has no MIG profiles"),
    Case("mig-unsupported", MI300X, "mig: all-1g.5gb", "partition: CPX/NPS4", "with `partition`"),
    Case("unknown-mig-profile", A100, "mig: all-1g.10g", "mig: all-1g.10gb", "did you mean all-1g.10gb?"),
    Case("unknown-mig-profile", A100, "mig: all-1g.5gb", "mig: all-1g.10gb+me", "did you mean all-1g.10gb?"),
    Case("unknown-mig-profile", A100, "mig: {2g.10gb: 3}", "mig: {2g.20gb: 3}", "did you mean 2g.20gb?"),
    Case("mig-does-not-fit", A100, "mig: {3g.40gb: 3}", "mig: {3g.40gb: 2}", "3 x 3 = 9 compute slices"),
    Case("invalid-gpu-index", A100 + MIXED, f"mig: [{ONE_GPU % 2}]", f"mig: [{ONE_GPU % 1}]", "from 0 to 1"),
    Case("invalid-gpu-index", A100, f"mig: [{ONE_GPU % '0, 0'}]", f"mig: [{ONE_GPU % '0, 1'}]", "already has a layout"),
    Case("mig-strategy", A100, "mig: all-balanced", "mig: all-3g.40gb", "3 profiles on one node"),
    Case("mig-strategy", A100, f"mig: [{ONE_GPU % 0}]", f"mig: [{ONE_GPU % 0}, {ONE_GPU % 1}]", "some GPUs are whole"),
    Case("mig-strategy", A100.replace("SLOT", "mig: all-enabled") + "SLOT", "", MIXED, "with no instances"),
    Case("invalid-sharing", T4, "timeSlicing: 0", "timeSlicing: 1", "a number from 1"),
    Case("invalid-sharing", T4, "mps: 49", "mps: 48", "at most 48"),
    Case("invalid-sharing", MODEL, "gpu: V100, mps: 17", "gpu: V100, mps: 16", "at most 16"),
    Case("invalid-sharing", T4, "mps: 2, timeSlicing: 2", "mps: 2, timeSlicing: 1", "exclude each other"),
    Case("invalid-sharing", T4 + MIXED, "mps: 2", "timeSlicing: 2", "under strategy mixed"),
    Case("invalid-sharing", A100, "mig: all-1g.10gb, mps: 2", "mig: all-1g.10gb, timeSlicing: 2", "whole GPUs only"),
    Case("invalid-sharing", MI300X, "timeSlicing: 2", "timeSlicing: 1", "use `partition`"),
    Case("invalid-partition", MI300X, "partition: SPX/NPS4", "partition: QPX/NPS4", "does not support SPX/NPS4"),
    Case("invalid-partition", MODEL, "gpu: MI300A, partition: TPX/NPS1", "gpu: MI300A, partition: CPX/NPS1", "accept"),
    Case("invalid-partition", MODEL, "gpu: MI210, partition: CPX/NPS1", "gpu: MI210", "no AMD partition modes"),
    Case("invalid-partition", MI300X, "partition: [{count: 7, mode: CPX/NPS1}]",
         "partition: [{count: 8, mode: CPX/NPS1}]", "add up to 7"),
    Case("invalid-partition",
         MI300X.replace("SLOT", "partition: [{count: 2, mode: SLOT}, {count: 6, mode: SPX/NPS1}]") + MIXED_NAMING,
         "CPX/NPS4", "CPX/NPS1", "one memory mode"),
    Case("invalid-partition",
         MI300X.replace("SLOT", "partition: [{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]") + "SLOT",
         "", MIXED_NAMING, "the device plugin exits"),
    Case("invalid-alias", A100, "mig: {3g.40gb: 1}, configAliases: [all-3g.40gb]",
         "mig: {3g.40gb: 2}, configAliases: [all-3g.40gb, ours]", "a different layout"),
    Case("unknown-pool", "pools: {notebooks: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [k:NoSchedule]}}"
         + CLOUD_PAK % "r: {base: b, pools: [SLOT]}", "notebook", "notebooks", "did you mean notebooks?"),
    Case("runtime-unschedulable", A100 + MIXED + RUNTIME, "mig: all-1g.10gb", f"mig: [{ONE_GPU % 0}]",
         "offers nvidia.com/mig-1g.10gb"),
    Case("runtime-unschedulable", MODEL + RUNTIME, "gpu: MI300X", "gpu: T4", "offers amd.com/gpu"),
    Case("runtime-unschedulable", T4 + RUNTIME, "timeSlicing: {replicas: 2, rename: true}", "timeSlicing: 2", "shared"),
    Case("runtime-unschedulable", A100.replace(", SLOT", "") + CLOUD_PAK % "r: {base: b, pools: [a], maxGpus: SLOT}",
         "3", "2", "offers 2"),
    Case("whole-gpu-untainted",
         "pools: {a: &p {gpu: A30, gpusPerNode: 1, nodes: [], mig: all-1g.6gb}, b: {<<: *p, mig: null, taints: [SLOT]}}"
         + CLOUD_PAK % "r: {base: b, pools: [b]}", "k:PreferNoSchedule", "k:NoSchedule", "a whole GPU of pool b"),
    Case("invalid-base-file", T4.replace(", SLOT", "") + CLOUD_PAK % "r: {baseFile: SLOT, pools: [a]}",
         "listed.json", "whole.json", "has no launch_configuration",
         {"inventories/listed.json": '{"entity": {"name": "b"}}',
          "inventories/whole.json": '{"entity": {"name": "b", "launch_configuration": {}}}'}),
    Case("dashboard-unsupported", SECTION + "\nmonitoring: {dashboard: true}", "openshift: 4.10", "openshift: 4.11",
         "this cluster is 4.10"),
    Case("dashboard-unsupported", SECTION + "\nmonitoring: {dashboard: true}", "", "openshift: 5.0", "is not set"),
    Case("invalid-metric", METRICS, "{name: DCGM_FI_DEV_FB_TOTAL, help: 'a, b'}",
         "{name: DCGM_FI_DEV_FB_TOTAL, help: 'a; b'}", "would stop the exporter"),
    Case("invalid-metric", METRICS, "{name: DCGM_FI_DEV_FB_TOTAL, type: gage}",
         "{name: DCGM_FI_DEV_FB_TOTAL, type: Gauge}", "did you mean gauge?"),
    Case("invalid-metric", METRICS, "'DCGM_FI_DEV_FB_TOTAL, gauge, x'", "DCGM_FI_DEV_FB_TOTAL", "not a field name"),
    Case("invalid-waiver", SECTION, "allow: [{rule: mig-does-not-fit, reason: x}]", "allow: []", "cannot be waived"),
    Case("invalid-waiver", T4.replace("SLOT", "taints: [k:NoExecute]") + "\nallow: [{rule: SLOT, reason: x}]",
         "noexecute-taints", "noexecute-taint", "did you mean noexecute-taint?"),
    Case("unknown-metric", METRICS, "DCGM_FI_DEV_FB_TOTL", "DCGM_FI_DEV_FB_TOTAL", "mean DCGM_FI_DEV_FB_TOTAL?"),
    Case("recent-metric", METRICS, "DCGM_FI_DEV_BOARD_POWER_WATTS", "DCGM_FI_DEV_POWER_USAGE", "older exporter"),
    Case("multiple-mig-devices", A100 + CLOUD_PAK % "r: {base: b, pools: [a], maxGpus: 2}", "mig: all-1g.10gb",
         "mig: all-disabled", "2 MIG devices"),
    Case("unreachable-pool", T4 + "\ncloudPak: {}", "taints: [k:NoSchedule]", "taints: [k:PreferNoSchedule]",
         "no runtime names it"),
    Case("noexecute-taint", T4, "taints: [k:NoExecute]", "taints: [k:NoSchedule]", "Node Feature Discovery"),
    Case("nfd-taint", T4 + HELM, "taints: [k=v:NoSchedule]", "taints: [nvidia.com/gpu=v:NoSchedule]",
         "`nvidia: {helm: true}`"),
    Case("nfd-taint", T4.replace("SLOT", "taints: [k:NoSchedule, l:PreferNoSchedule]") + HELM + "\nSLOT", "",
         "openshift: 4.20", "does not tolerate k:NoSchedule,"),
    Case("driver-restart", T4 + "\nnvidia: {helm: true}", "taints: [k=v:NoSchedule]",
         "taints: [nvidia.com/gpu=v:NoSchedule]", "copy its list to nvidia.helm.tolerations"),
    Case("driver-restart", MI300X.replace("SLOT", "taints: [k:NoSchedule]") + "\namd: {helm: SLOT}", "true",
         "{tolerations: [{key: k, operator: Exists}]}", "to tolerate k:NoSchedule"),
    Case("driver-restart", T4.replace("SLOT", "taints: [k:NoSchedule]") + "\nnvidia: {helm: true}\nSLOT", "",
         "rollout: {allowDriverRestart: true}", "every node"),
    Case("default-toleration", T4.replace("SLOT", "taints: [k:NoSchedule]")
         + "\nnvidia: {helm: {tolerations: [{key: k}], SLOT}}", "", "defaultTolerations: false", "restarts the driver"),
    Case("driver-restart", T4 + "\nnvidia: {helm: {tolerations: [{key: k}], defaultTolerations: false}}",
         "taints: [nvidia.com/gpu:NoSchedule]", "taints: [k:NoSchedule]", "every node"),
    Case("needs-operator", A100 + BARE_PLUGIN, "mig: all-1g.10gb", "timeSlicing: 2", "no mig-manager"),
    Case("needs-operator", T4.replace("SLOT", "") + BARE_PLUGIN + "\nSLOT",
         "monitoring: {metrics: [DCGM_FI_PROF_DRAM_ACTIVE]}", "", "dcgmExporter.config.name"),
    Case("driver-unsupported", A100.replace("SLOT", "mig: [{devices: [0], slices: {1g.10gb: 7}}], SLOT")
         + "\nnvidia: {migStrategy: mixed}",
         "driver: 570.148.08", "driver: 570.172.08", "both MIG and whole GPUs"),
    Case("driver-unsupported", A100.replace("SLOT", "mig: {3g.40gb: 1, 4g.40gb: 1}, SLOT")
         + "\nnvidia: {migStrategy: mixed}",
         "driver: 470.256.02", "driver: 510.47.03", "a 3g and a 4g slice"),
    Case("invalid-driver", T4 + BARE_PLUGIN, "driver: 580.105.08", "", "installs no driver"),
    Case("schema", "pools: {}\nnvidia: {helm: {daemonSet: d, SLOT}}", "", "chart: nvidia-device-plugin", "bare"),
    Case("schema", "pools: {}\nnvidia: {helm: true}\nownedInGit: [SLOT]", "clusterPolicy", "console", "one owner"),
    Case("schema", "pools: {}\namd: {helm: {tolerations: [SLOT]}}", "{effect: NoSchedule}", "{key: k}", "has no key"),
    Case("schema", "pools: {}\namd: {helm: {tolerations: [{key: k, value: v, operator: SLOT}]}}", "Exists", "Equal",
         "takes no value"),
    Case("empty-metric", A100.replace("SLOT", "mig: all-1g.10gb") + "\nmonitoring: {metrics: [SLOT]}",
         "{name: DCGM_FI_DEV_MEM_COPY_UTIL}", "DCGM_FI_PROF_DRAM_ACTIVE", "under MIG, use DCGM_FI_PROF_DRAM_ACTIVE"),
    Case("empty-metric", MODEL + "\nmonitoring: {metrics: [DCGM_FI_PROF_SM_ACTIVE]}", "gpu: P100", "gpu: V100",
         "(P100)"),
    Case("empty-metric", MODEL + "\nopenshift: 4.20\nmonitoring: {dashboard: true}", "gpu: RTX-4090", "gpu: L4",
         "will not list"),
    Case("empty-metric", MODEL + "\nmonitoring: {metrics: [DCGM_FI_DEV_FB_USED]}", "gpu: MI210", "gpu: L4", "AMD's"),
    Case("empty-metric", MODEL + "\nopenshift: 4.20\nmonitoring: {dashboard: true}", "gpu: MI210", "gpu: L4",
         "remove `dashboard`"),
    Case("dashboard-mig", A100 + "\nopenshift: 4.20\nmonitoring: {dashboard: true}", "mig: all-1g.10gb",
         "timeSlicing: 2", "stay empty"),
    Case("manual-upload", T4.replace(", SLOT", "") + "\ncloudPak: {runtimes: {r: {base: b, pools: [a]}}, SLOT}",
         "url: 'https://cpd'", "url: 'https://cpd', credentialsSecret: s", "download b, add the nodeAffinity"),
    Case("unlike-devices", TWO_POOLS, "mig: all-1g.10gb", "mig: all-1g.10gb, taints: [k:NoSchedule]",
         "one whole A100-80GB (pool a) or one A100-80GB 1g.10gb slice (pool b)"),
    Case("unlike-devices", TWO_POOLS, "timeSlicing: 4", "timeSlicing: {replicas: 4, rename: true}", "taint pool a"),
    Case("unlike-devices", TWO_POOLS, "gpu: T4, timeSlicing: 2", "gpu: T4", "T4, time-sliced x 2"),
    Case("unlike-devices", TWO_POOLS.replace("SLOT", "mig: all-1g.10gb") + "SLOT", "", MIXED, "nvidia.com/gpu"),
    Case("unlike-devices", TWO_POOLS.replace("A100-80GB", "MI300X"), "partition: CPX/NPS4", "partition: SPX/NPS1",
         "amd.com/gpu"),
    Case("unknown-pool", QUEUE, "pools: {c: 1}", "pools: {a: 1}", "there is no pool 'c'"),
    Case("unknown-pool", USERS + "kueue: {flavors: {SLOT: mine}}", "c", "a", "there is no pool 'c'"),
    Case("unknown-pool", PROFILE, "pool: c", "pool: a", "there is no pool 'c'"),
    Case("unknown-resource", QUEUE, "pools: {a: {nvidia.com/gpus: 1}}", "pools: {a: {nvidia.com/gpu: 50%}}",
         "did you mean nvidia.com/gpu?"),
    Case("unknown-resource", PROFILE, "pool: a, resource: amd.com/gpu", "pool: a, resource: nvidia.com/gpu", "offer"),
    Case("invalid-share", QUEUE, "pools: {b: 2}", "pools: {b: 50%}", "could mean any of them"),
    Case("invalid-share", QUEUE, "pools: {auto: all}", "pools: {auto: 3}", "`expectedNodes`"),
    Case("invalid-share", QUOTA, "pools: {}, hard: {limits.nvidia.com/gpu: 1}", "pools: {}, hard: {pods: 1}", "a GPU"),
    Case("empty-share", QUEUE, "pools: {a: 49%}", "pools: {a: 50%}", "49% of 2 GPUs in pool a rounds to 0"),
    Case("schema", QUEUE, "pools: {a: 101%}", "pools: {a: 100%}", "a percentage up to 100%"),
    Case("schema", QUEUE, "pools: {a: 1.5}", "pools: {a: 0}", "a whole number"),
    Case("schema", QUEUE, "pools: {a: 1}, memory: 64", "pools: {a: 1}, memory: 1.5Ti", "such as 512Gi"),
    Case("schema", USERS + "kueue: {queues: {q: {pools: {a: 1}, namespaces: [SLOT]}}}", "", "n", "is empty"),
    Case("schema", SECTION, "kueue:", "kueue: {}", "for the flavors alone"),
    Case("schema", PROFILE, "pool: a, cpu: 0", "pool: a, cpu: 1.5", "more than 0"),
    Case("schema", PROFILE, "pool: a, memory: 8G", "pool: a, memory: 512Mi", "Mi, Gi or Ti"),
    Case("schema", PROFILE, "cpu: 1", "pool: a", "a `pool` or a `queue`"),
    Case("invalid-name", USERS + "kueue: {flavors: {a: SLOT}}", "gpugen-b", "a100", "would both have the flavor"),
    Case("invalid-name", USERS + "kueue: {queues: {q: &q {namespaces: [n], pools: {a: 1}}, r: {<<: *q, SLOT}}}",
         "localQueue: q", "localQueue: q, namespaces: [m]", "both need LocalQueue n/q"),
    Case("invalid-queue", T4 + "\nkueue: {}", *(f"taints: {[f'k{n}:NoSchedule' for n in range(m)]}" for m in (9, 8)),
         "needs 9 tolerations"),
    Case("invalid-queue", QUEUE, "pools: {a: 1}, prefer: [b]", "pools: {a: 1}, prefer: [a]", "no share of pool 'b'"),
    Case("invalid-queue", QUEUE.replace("SLOT", "pools: {a: 1}, preemption: {borrowWithinCohort: {policy: "
         "LowerPriority}}, borrow: SLOT"), "false", "true", "able to reclaim"),
    Case("invalid-queue", f"pools: {MANY}\n"
         f"kueue: {{api: SLOT, queues: {{q: {{namespaces: [n], pools: {dict.fromkeys(MANY, 'all')}}}}}}}",
         "v1beta1", "v1beta2", "17 pools and 1 resource"),
    Case("oversubscribed-pool", USERS + "kueue: {queues: {q: &q {namespaces: [n], pools: {a: 50%}}, "
         "r: {<<: *q, pools: {a: SLOT}}}}", "all", "1", "get 3 nvidia.com/gpu (q 1 and r 2), and pool a has 2"),
    Case("oversubscribed-pool", QUEUE.replace("[n1]", "[n1], outOfService: [n1]"), "pools: {a: 3}", "pools: {a: 2}",
         "pool a has 2"),
    Case("oversubscribed-pool", USERS.replace("[n1]", "[n1, n3], outOfService: [n3]") + "kueue: {queues: "
         "{q: &q {namespaces: [n], pools: {a: 50%}}, r: {<<: *q, pools: {a: SLOT}}}}", "all", "2", "(q 2 and r 4)"),
    Case("default-queue", USERS + "kueue: {queues: {default: {namespaces: [n], pools: {a: 1}, SLOT}}}", "cpu: 1",
         "localQueue: default", "names no queue"),
    Case("unlike-devices", QUEUE, "pools: {a: 1, auto: 1}", "pools: {a: 1, b: 50%}", "in queue q"),
    Case("unlike-devices", QUOTA, "pools: {a: 1}, anyPool: true", "pools: {a: 1}", "remove `anyPool`"),
    Case("unlike-devices", QUOTA, "pools: {a: 1, auto: 2}", "pools: {a: 1, auto: 0}", "3 nvidia.com/gpu in all"),
    Case("unconfined-quota", QUOTA + "\nopenshift: 4.16", "pools: {}", "pools: {}, anyPool: true", "OpenShift 4.17"),
    Case("invalid-profile", PROFILE, "pool: b", "pool: b, resource: nvidia.com/mig-3g.40gb", "with `resource`"),
    Case("invalid-profile", PROFILE, "pool: a, gpus: 3", "pool: a, gpus: 2", "a node of pool a offers 2"),
    Case("invalid-profile", PROFILE, "pool: a, memory: {default: 2Gi, max: 2047Mi}",
         "pool: a, memory: {default: 2Gi, max: 2048Mi}", "outside its bounds"),
    Case("invalid-profile", QUEUED, "queue: qq", "queue: q, pool: a", "did you mean q?"),
    Case("invalid-profile", QUEUED, "queue: q, pool: auto", "queue: q, resource: nvidia.com/gpu", "has no share"),
    Case("invalid-profile", QUEUED.replace("SLOT", "queue: q, pool: a").replace("{a: 1}", "{a: 1, b: SLOT}"), "all",
         "{nvidia.com/mig-3g.40gb: 1}", "from a and b"),
    Case("multiple-mig-devices", PROFILE, "pool: auto, gpus: {default: 1, max: 2}", "pool: auto", "2 shares"),
    Case("hidden-profile", QUEUED, "pool: a", "queue: q, pool: a", "none is offered in n"),
    Case("hidden-profile", QUEUED, "queue: q, namespace: m", "queue: q, namespace: n", "may not use queue q"),
    Case("hidden-profile", QUEUED.replace("{p: {SLOT}}", "{p: {queue: q}, r: {pool: a, namespace: SLOT}}"), "n", "m",
         "sees only profiles with a queue"),
    Case("hidden-profile", OPEN, "pool: a", "queue: q", "none is offered in any project"),
    Case("hidden-profile", OPEN.replace("{p: {SLOT}}", "{p: {queue: q}, r: {namespace: m, SLOT}}"), "pool: a",
         "queue: q", "sees only profiles with a queue"),
    Case("unadmitted-profile", QUEUED, "queue: q, gpus: 2", "queue: q", "2 GPUs, and queue q admits 1"),
    Case("unadmitted-profile", QUEUED.replace("SLOT", "queue: q").replace("{a: 1}", "{a: 1}, memory: 4Gi, SLOT"),
         "borrow: false", "borrow: true", "memory 8Gi, and queue q admits 4Gi"),
    Case("idle-priority", QUEUED, "queue: q, priority: high", "queue: q", "kueue.x-k8s.io/priority-class: high"),
    Case("unknown-resource", PROFILE.replace("SLOT", "pool: b, resource: nvidia.com/mig-1g.10gb, SLOT"),
         "enabled: true", "enabled: false", "nvidia.com/mig-1g.10gb"),
    Case("quota-below-queue", "quotas: {n: {pools: {a: 1}}}\n" + A100.replace(", SLOT", "")
         + "\nkueue: {queues: {q: {namespaces: [n], pools: {a: 1}, borrow: true},"
         + " r: {namespaces: [m], pools: {a: 1}, SLOT}}}", "lend: true", "lend: false", "gpu by borrowing"),
    Case("unenforced-quota", QUOTA, "pools: {}, hard: {limits.rdma/ib: 1}",
         "pools: {}, hard: {requests.rdma/ib: 1, count/jobs.batch: 1}", "write requests.rdma/ib"),
    Case("schema", QUOTA, "pools: {}, cpu: 4, hard: {requests.cpu: 5}", "pools: {}, cpu: 4, hard: {limits.cpu: 5}",
         "sets requests.cpu too"),
    Case("schema", QUOTA, "pools: {}, hard: {pods: 1.5}", "pools: {}, hard: {limits.cpu: 1.5}", "a whole number"),
    Case("schema", QUOTA, "pools: {}, hard: {limits.memory: 64}", "pools: {}, hard: {limits.memory: 64Gi}", "a size"),
    Case("schema", QUEUE, "pools: {a: 1}, cpu: 64Gi", "pools: {a: 1}, cpu: 64", "write cores"),
    Case("schema", USERS + "kueue: {queues: {q: {pools: {a: 1}, namespaces: SLOT}}}", "n", "all", "[lab], or all"),
    Case("quota-below-queue",
         QUEUE.replace("SLOT", "pools: {b: {nvidia.com/mig-3g.40gb: 2}}") + "\nquotas: {n: {SLOT}}",
         *(f"pools: {{b: {{nvidia.com/mig-3g.40gb: {n}}}}}" for n in (1, 2)), "admits 2"),
    Case("quota-below-queue", "quotas: {n: {pools: {a: SLOT}}}\n" + A100.replace(", SLOT", "")
         + "\nkueue: {queues: {q: {namespaces: all, pools: {a: 2}}}}", "1", "2", "admits 2"),
    Case("invalid-machine-set", SCALED.replace("0, max: 4}, SLOT", "SLOT, max: 4}"), "5", "4", "is more than max"),
    Case("no-scale-from-zero", SCALED + MIXED, "mig: all-1g.10gb", "timeSlicing: 2", "offers nvidia.com/mig-1g.10gb"),
    Case("poor-scale-from-zero", SCALED.replace("4.20", "4.18"), "timeSlicing: 2", "timeSlicing: 1", "expects 2"),
    Case("unknown-accelerator", SETS.replace("SLOT", "labels: {cluster-api/accelerator: x}, SLOT") + MIXED,
         "mig: all-1g.10gb", "timeSlicing: 2", "waits for ever"),
    Case("whole-at-birth", SCALED + "\nownedInGit: [machineSets]", "mig: all-1g.10gb", "timeSlicing: 2",
         "before it is sliced"),
    Case("autoscaled-runtime", SCALED + RUNTIME, "mig: all-1g.10gb", "timeSlicing: 2", "mislead the autoscaler"),
    Case("untainted-autoscaling", SETS.replace("SLOT", "autoscale: {min: 1, max: 4}, taints: [SLOT]"),
         "k:PreferNoSchedule", "k:NoSchedule", "keep them running"),
    Case("invalid-driver", T4, "driver: 580", "driver: 580.105.08", "a whole version"),
    Case("invalid-driver", T4, "driver: 580.105.08-ubuntu24.04", "driver: 550.120", "a whole version"),
    Case("invalid-driver", MI300X, "driver: 580.105.08", "driver: null", "a whole DeviceConfig"),
    Case("invalid-driver", DRIVEN.replace("SLOT", "gpu: T4, describeOnly: SLOT"), "true", "false", "`describeOnly`"),
    Case("invalid-driver", DRIVEN.replace("SLOT", "gpu: T4, labels: {nvidia.com/gpu.deploy.SLOT: 'false'}"),
         "driver", "dcgm", "no pod would install"),
    Case("driver-unsupported", MODEL, *(f"gpu: V100, driver: {n}.91.07" for n in (595, 580)), "580 or earlier"),
    Case("driver-unsupported", MODEL, *(f"gpu: B200, driver: {n}.91.07" for n in (550, 570)), "570 or later"),
    Case("driver-unsupported", DRIVEN + "\nnvidia: {driver: {kernelModuleType: open}}", "gpu: P100", "gpu: T4",
         "needs proprietary kernel modules"),
    Case("driver-unsupported", DRIVEN + "\nnvidia: {driver: {kernelModuleType: proprietary}}", "gpu: GH200-96GB",
         "gpu: H200", "needs open kernel modules"),
    Case("driver-unsupported", DRIVER_SETTINGS, "gds: {enabled: true}", "gds: {enabled: true}, kernelModuleType: open",
         "GPUDirect Storage"),
    Case("driver-unchecked", DRIVEN.replace("SLOT", "gpu: X") + "\ncatalog: {X: {SLOT}}", "memoryGB: 8", "like: L4",
         "has no architecture"),
    Case("invalid-driver", DRIVER_SETTINGS, "usePrecompiled: true", "usePrecompiled: false", "no precompiled driver"),
    Case("schema", DRIVER_SETTINGS, *(f"manager: {{env: [{{name: {name}}}]}}" for name in ("ENABLE_AUTO_DRAIN", "A")),
         "only gpugen may drain"),
    Case("unused-waiver", T4.replace("SLOT", "taints: [SLOT]") + "\nallow: [{rule: noexecute-taint, reason: x}]",
         "k:NoSchedule", "k:NoExecute", "waives nothing"),
]
# fmt: on

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rule}: {case.says}")


@each_case
def test_the_mistake_gives_one_finding(check, case):
    [finding] = check(case.inventory.replace("SLOT", case.wrong), case.files)
    assert finding.rule == case.rule
    assert case.says in f"{finding.message}\n{finding.help}"


@each_case
def test_the_near_miss_gives_none(check, case):
    assert check(case.inventory.replace("SLOT", case.right), case.files) == []


def test_no_rule_lacks_a_case():
    assert {case.rule for case in CASES} == {rule.name for rule in PRODUCTS.rules.values() if rule.command == "check"}


def test_nothing_about_physical_fit_can_be_waived():
    physical = ("mig-", "unknown-mig-", "invalid-")
    assert [rule.name for rule in PRODUCTS.rules.values() if rule.waivable and rule.name.startswith(physical)] == []
