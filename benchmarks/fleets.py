"""Inventories of any size. Each also serves as the Helm chart's values."""

LAYOUTS = ("all-1g.10gb", "all-2g.20gb", "all-3g.40gb", None)


def write(folder, clusters, nodes):
    """Every host is listed by name, in a pool for each 100 nodes: 4 pools at least, 50 at most."""
    inventories = folder / "inventories"
    inventories.mkdir(parents=True)
    for number in range(clusters):
        (inventories / f"c{number:04}.yaml").write_text(
            _inventory(f"c{number:04}", nodes, min(max(4, nodes // 100), 50))
        )
    return inventories


def _inventory(name, nodes, pools):
    lines = ["version: 1", 'openshift: "4.20"', "pools:"]
    for pool in range(pools):
        layout = LAYOUTS[pool % len(LAYOUTS)]
        lines += [f"  pool-{pool}:", "    gpu: A100-80GB", "    gpusPerNode: 8", f"    labels: {{team: team-{pool}}}"]
        lines += [f"    mig: {layout}" if layout else '    taints: ["whole-gpu:NoSchedule"]', "    nodes:"]
        lines += [f"      - gpu-{node:05}.{name}.example.com" for node in range(pool, nodes, pools)]
    lines += ["nvidia: {migStrategy: mixed}"]
    lines += ["scheduler: {nodePreference: MoreGPURequest}", "monitoring: {metrics: [DCGM_FI_DEV_FB_TOTAL]}"]
    lines += ["argocd:", "  repoURL: https://git.example.com/gpus.git", f"  server: https://{name}.example.com:6443"]
    return "\n".join(lines) + "\n"
