"""`gpugen build`."""

import pytest

from tests.harness import tools
from tests.overlay import documents


@pytest.fixture
def only(overlay, workdir, monkeypatch):
    """A rendered cluster, and a way to leave only the given programs on PATH."""
    overlay("pools: {}")
    (workdir / "bin").mkdir()

    def only(**programs):
        for name, program in programs.items():
            (workdir / "bin" / name).symlink_to(tools.require(program))
        monkeypatch.setenv("PATH", str(workdir / "bin"))

    return only


# `oc kustomize` is kubectl's own command.
@pytest.mark.parametrize("programs", [{"kustomize": "kustomize"}, {"kubectl": "kubectl"}, {"oc": "kubectl"}], ids=min)
def test_any_of_three_programs_will_do(only, gpugen, workdir, programs):
    only(**programs)
    result = gpugen("build", "test")
    assert result.exit_code == 0, result.stderr
    assert documents(result.stdout) == documents(tools.run("kustomize", "build", workdir / "overlays/test"))


def test_without_any_it_says_what_to_install(only, gpugen):
    only()
    result = gpugen("build", "test")
    assert (result.exit_code, "needs kustomize, kubectl or oc" in result.stderr) == (2, True)


def test_kustomizes_complaint_is_passed_on(only, gpugen, workdir):
    only(kustomize="kustomize")
    (workdir / "overlays/test/deployment.yaml").unlink()
    result = gpugen("build", "test")
    assert (result.exit_code, result.stdout, "deployment.yaml" in result.stderr) == (1, "", True)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["tset"], "did you mean test?"),
        (["test", "-o", "empty"], "run `gpugen render` first"),
        (["argocd"], "set argocd.repoURL"),
    ],
)
def test_an_overlay_that_is_not_there(only, gpugen, arguments, says):
    result = gpugen("build", *arguments)
    assert (result.exit_code, says in result.stderr) == (2, True)


@pytest.mark.parametrize(("server", "code"), [("", 1), (", server: https://west", 0)], ids=["the default", "its own"])
def test_two_clusters_applications_are_never_aimed_at_one(write, gpugen, server, code):
    inventory = "version: 1\npools: {}\nargocd: {repoURL: r%s}"
    write({"inventories/east.yaml": inventory % "", "inventories/west.yaml": inventory % server})
    gpugen("render")

    result = gpugen("build", "argocd")

    assert (result.exit_code, result.stdout.count("kind: Application\n")) == (code, 0 if code else 2)
    assert ("east and west have the same argocd.server" in result.stderr) == bool(code)


def test_applications_from_your_own_template_may_name_their_clusters(write, gpugen):
    template = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: {{ cluster.name }} },"
    write({"own/argocd/application.yaml.j2": template + " spec: {destination: {name: {{ cluster.name }} }}}"})
    write({f"inventories/{name}.yaml": "version: 1\npools: {}\nargocd: {repoURL: r}" for name in ("east", "west")})
    assert gpugen("render", "--templates", "own").exit_code == 0

    result = gpugen("build", "argocd")

    assert (result.stderr, result.stdout.count("kind: Application\n")) == ("", 2)
