"""Install the programs that the tests use into `.tools/`, from conda-forge and, for promtool, Debian.

Tests that need a missing program are skipped, so a package that a platform lacks is reported and passed over.
"""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

PREFIX = Path(__file__).resolve().parents[1] / ".tools"

# The program that each package provides.
PACKAGES = {
    "kustomize": "kustomize 5.*",
    "etcd": "etcd 3.*",
    "kube-apiserver": "kubernetes-server 1.34.*",
    "kubectl": "kubernetes-client 1.34.*",
    "actionlint": "actionlint 1.*",
    "helm": "kubernetes-helm >=3",
}


async def solve(specs):
    return await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())


async def main():
    if all((PREFIX / "bin" / program).exists() for program in PACKAGES):
        print(f"{PREFIX} is up to date")
        return

    available, records = [], []
    for spec in PACKAGES.values():
        try:
            records = await solve([*available, spec])
        except SolverError:
            print(f"{spec} is not available for {rattler.Platform.current()}; tests that need it will be skipped")
        else:
            available.append(spec)

    await rattler.install(records, PREFIX, show_progress=False)
    print(f"{PREFIX} has {', '.join(available)}")


def fetch_promtool():
    """conda-forge's Prometheus lacks it. Debian's package is only unpacked, which needs no root and starts nothing."""
    target = PREFIX / "bin" / "promtool"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not (found := shutil.which("promtool")):
                found = _unpacked_promtool(Path(folder))
            shutil.copy(found, target)
        except (OSError, subprocess.CalledProcessError):
            print("promtool is neither on the PATH nor to be had from apt; tests that need it will be skipped")


def _unpacked_promtool(folder):
    """The package lists go in the folder too, as a fresh machine may have none."""
    (folder / "partial").mkdir()
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "update"], capture_output=True, check=True)
    # From Debian 13 on it has a package of its own.
    if subprocess.run([*apt, "download", "promtool"], cwd=folder, capture_output=True).returncode:
        subprocess.run([*apt, "download", "prometheus"], cwd=folder, capture_output=True, check=True)
    subprocess.run(["dpkg", "--extract", next(folder.glob("*.deb")), folder / "root"], check=True)
    return folder / "root/usr/bin/promtool"


if __name__ == "__main__":
    asyncio.run(main())
    fetch_promtool()
