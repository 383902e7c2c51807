"""Install the programs that the tests use into `.tools/`, from conda-forge and, for Prometheus, Debian.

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


def fetch_prometheus():
    """Copy Prometheus and promtool from the PATH, or else from Debian. conda-forge's package lacks promtool."""
    missing = [program for program in ("prometheus", "promtool") if not (PREFIX / "bin" / program).exists()]
    with tempfile.TemporaryDirectory() as folder:
        for program in missing:
            try:
                shutil.copy(shutil.which(program) or _unpacked(program, Path(folder)), PREFIX / "bin" / program)
            except (OSError, subprocess.CalledProcessError):
                print(f"{program} is neither on the PATH nor to be had from apt; tests that need it will be skipped")


def _unpacked(program, folder):
    """Return the program from Debian's package, which is only unpacked: that needs no root and starts nothing."""
    found = folder / "root/usr/bin" / program
    if found.exists():
        return found
    # The package lists go in the folder too, as a fresh machine may have none.
    (folder / "partial").mkdir(exist_ok=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "update"], capture_output=True, check=True)
    # From Debian 13 on, promtool has a package of its own.
    if subprocess.run([*apt, "download", program], cwd=folder, capture_output=True).returncode:
        subprocess.run([*apt, "download", "prometheus"], cwd=folder, capture_output=True, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, folder / "root"], check=True)
    return found


if __name__ == "__main__":
    asyncio.run(main())
    fetch_prometheus()
