"""Install the programs that the tests use into `.tools/`, from conda-forge.

Tests that need a missing program are skipped, so a package that a platform lacks is reported and passed over.
"""

import asyncio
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


if __name__ == "__main__":
    asyncio.run(main())
