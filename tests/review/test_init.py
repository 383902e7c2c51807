"""`gpugen init`, the workflow that it writes, and the pre-commit hooks."""

import base64
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from gen.views.plan.formats import MARKER
from tests.harness import tools

URL = "https://git.example.com/tools/gpugen.git@v1"
WORKFLOW = Path(".github/workflows/gpugen.yaml")
INVENTORY = Path("inventories/example.yaml")


def load(path):
    return YAML(typ="safe").load(path)


@pytest.fixture
def step(write, workdir):
    """Run a step's script as GitHub would, with shell scripts standing in for the programs that it calls."""

    def step(name, programs, **variables):
        write({f"bin/{program}": f"#!/bin/bash\n{script}\n" for program, script in programs.items()})
        for program in programs:
            Path("bin", program).chmod(0o755)
        steps = [step for job in load(WORKFLOW)["jobs"].values() for step in job["steps"]]
        [script] = [step["run"] for step in steps if step.get("name") == name]
        path = os.pathsep.join([str(workdir / "bin"), os.environ["PATH"]])
        return subprocess.run(
            ["bash", "-e", "-c", script], env={"PATH": path, **variables}, capture_output=True, text=True
        )

    return step


@pytest.mark.parametrize("arguments", [[], ["new/gpus"], ["--install-from", URL]])
def test_the_starter_passes_check_and_render(gpugen, monkeypatch, arguments):
    assert gpugen("init", *arguments).exit_code == 0
    monkeypatch.chdir(arguments[0] if len(arguments) == 1 else ".")
    for command in ("check --strict", "render", "render --check"):
        assert gpugen(*command.split()).exit_code == 0


def test_the_commented_keys_work_too(gpugen):
    gpugen("init")
    INVENTORY.write_text(re.sub(r"(?m)^( *)# ( *(?!yaml-)[a-z]\w+:( |$))", r"\1\2", INVENTORY.read_text()))
    assert {"openshift", "rollout", "argocd"} <= load(INVENTORY).keys()
    assert gpugen("check", "--strict").exit_code == 0


def test_the_editor_hint_leads_to_the_schema(gpugen):
    gpugen("init")
    schema = (
        INVENTORY.parent / re.match(r"# yaml-language-server: \$schema=(.*)", INVENTORY.read_text())[1]
    ).read_text()
    assert json.loads(schema) == json.loads(gpugen("schema").stdout)
    assert jsonschema.Draft202012Validator(json.loads(schema)).is_valid(load(INVENTORY))


def test_the_first_review_is_short(gpugen):
    gpugen("init")
    subprocess.run("git init -q && git add .", shell=True, check=True)
    diff = subprocess.check_output(["git", "diff", "--cached"], text=True)
    assert "gpugen.schema.json" in diff and "additionalProperties" not in diff
    assert sum(len(path.read_text().splitlines()) for path in map(Path, re.findall(r"--git a/(\S+)", diff))) < 200


def test_the_starter_restarts_no_driver(gpugen):
    gpugen("init")
    Path("nothing").mkdir()
    changes = json.loads(gpugen("plan", "--base", "nothing", "--format", "json").stdout)["changes"]
    assert [change["summary"].split()[0] for change in changes if change["disruptive"]] == ["Drain"]


@pytest.mark.parametrize(("start", "argument"), [(".", "platform/gpus"), ("platform/gpus", "."), ("platform", "gpus")])
def test_in_a_subfolder_the_workflow_goes_in_the_root(gpugen, workdir, monkeypatch, start, argument):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(start).mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(start)
    assert gpugen("init", argument).exit_code == 0

    monkeypatch.chdir(workdir)
    assert list(Path().rglob(".github")) == [Path(".github")]
    assert tools.run("actionlint", WORKFLOW) == ""
    monkeypatch.chdir(load(WORKFLOW)["jobs"]["review"]["defaults"]["run"]["working-directory"])
    assert '#   path: "platform/gpus/overlays"' in INVENTORY.read_text()
    INVENTORY.write_text(INVENTORY.read_text().replace("1g.10gb", "9g"))
    assert f"file=platform/gpus/{INVENTORY}," in gpugen("check", "--format", "github").stdout


def test_nothing_is_overwritten(gpugen, write):
    mine = {".gitattributes": "*.png binary\n", str(WORKFLOW): "mine\n", "inventories/prod.yaml": "mine\n"}
    write(mine)
    Path("gpugen.schema.json").symlink_to("elsewhere.json")
    result = gpugen("init", "--install-from", URL)
    assert result.exit_code == 0
    assert {path: Path(path).read_text() for path in mine} == mine
    assert not INVENTORY.exists() and not Path("elsewhere.json").exists()
    assert "overlays/** text eol=lf" in result.stderr
    assert "--install-from was not used" in result.stderr


def test_a_file_in_a_folders_place_is_an_error(gpugen, write):
    write({".github": "mine"})
    result = gpugen("init")
    assert result.exit_code == 2
    assert ".github" in result.stderr


def test_overlays_keep_their_line_ends_and_stay_reviewable(gpugen):
    gpugen("init")
    subprocess.run(["git", "init", "--quiet"], check=True)
    attributes = subprocess.check_output(["git", "check-attr", "--all", "overlays/example/deployment.yaml"], text=True)
    assert {"eol: lf", "diff: set", "linguist-generated: false"} <= set(re.findall(r"yaml: (.*)", attributes))


@pytest.mark.parametrize("url", [URL, f"git+{URL}", "ssh://git@example.com:22/gpugen.git#subdirectory=a"])
def test_the_workflow_installs_from_the_url(gpugen, step, url):
    assert "GPUGEN_URL" not in gpugen("init", "--install-from", url).stderr
    done = step("Install gpugen", {"pip": 'printf "%s\\n" "$@"'}, **load(WORKFLOW)["env"])
    assert done.stdout.splitlines() == ["install", "--quiet", "git+" + url.removeprefix("git+")]


@pytest.mark.parametrize(
    "url",
    [
        "",
        "gpugen",
        "git@example.com:a.git",
        f"{URL} $(id)",
        URL + "${{github.token}}",
        f"{URL}\n",
        "https://a:b@h/a.git",
    ],
)
def test_a_url_that_would_not_stay_one_is_refused(gpugen, workdir, url):
    result = gpugen("init", "--install-from", url)
    assert result.exit_code == 2
    assert "--install-from" in result.stderr
    assert not any(workdir.iterdir())


def test_without_a_url_the_workflow_asks_for_one(gpugen, step):
    assert "GPUGEN_URL" in gpugen("init").stderr
    assert load(WORKFLOW)["env"] == {"GPUGEN_URL": "${{ vars.GPUGEN_URL }}"}
    done = step("Install gpugen", {"pip": "echo installed"}, GPUGEN_URL="")
    assert done.returncode == 1
    assert done.stdout.startswith("::error::Set the repository variable GPUGEN_URL")


@pytest.mark.parametrize("arguments", [[], ["--install-from", URL]])
def test_actionlint_accepts_the_workflow(gpugen, arguments):
    gpugen("init", *arguments)
    assert tools.run("actionlint", WORKFLOW) == ""


def test_only_a_job_without_a_checkout_may_write(gpugen):
    gpugen("init")
    workflow = load(WORKFLOW)
    review, comment = workflow["jobs"].values()
    assert [part["permissions"] for part in (workflow, review, comment)] == [
        {},
        {"contents": "read"},
        {"pull-requests": "write"},
    ]
    assert "checkout" not in json.dumps(comment)
    assert "head.repo.full_name == github.repository" in comment["if"]
    scripts = [step.get("run", "") for step in review["steps"] + comment["steps"]]
    assert {"gpugen check --format github", "gpugen render --check"} <= set(scripts)
    assert "${{" not in "".join(scripts)


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "code", "said"), [("3g.40gb", 0, "Drain pool notebooks"), ("9g", 1, "plan: none")])
def test_the_plan_reaches_the_job_summary(gpugen, step, workdir, profile, code, said):
    gpugen("init")
    commit = "git add --all && git -c user.name=Ada -c user.email=ada@example.com commit -qm Edit"
    subprocess.run(f"git init -q && {commit}", shell=True, check=True)
    INVENTORY.write_text(INVENTORY.read_text().replace("1g.10gb", profile))
    subprocess.run(commit, shell=True, check=True)
    real = {"gpugen": f'exec {shlex.quote(sys.executable)} -m gen "$@"'}
    done = step("Plan", real, RUNNER_TEMP=str(workdir), GITHUB_STEP_SUMMARY="summary.md", GITHUB_OUTPUT="output")
    summary = Path("summary.md").read_text()
    assert done.returncode == code
    assert summary.startswith(MARKER) and said in summary
    assert summary == gzip.decompress(base64.b64decode(Path("output").read_text().removeprefix("plan="))).decode()


def test_the_live_plan_gets_its_kubeconfig_from_the_secret(gpugen, step, workdir):
    gpugen("init")
    variables = {"RUNNER_TEMP": str(workdir), "GITHUB_STEP_SUMMARY": "summary.md", "INVENTORY": "my prod.yaml"}
    programs = {"gpugen": 'echo "$2 $3 $4"; cat "$5"'}

    assert "GPUGEN_KUBECONFIG" in step("Plan against the cluster", programs, CREDENTIALS="", **variables).stderr
    assert step("Plan against the cluster", programs, CREDENTIALS="a: 1\nb: 2", **variables).returncode == 0
    assert Path("summary.md").read_text() == "my prod.yaml --live --kubeconfig\na: 1\nb: 2\n"


@pytest.mark.skipif(not shutil.which("jq"), reason="jq stands in for the one inside gh")
@pytest.mark.parametrize(
    ("ours", "request_"), [([], "POST repos/o/r/issues/7/comments"), ([30, 41], "PATCH repos/o/r/issues/comments/30")]
)
def test_the_workflow_keeps_one_comment_of_its_own(gpugen, step, write, ours, request_):
    gpugen("init")
    bot = "github-actions[bot]"
    comments = [(1, "ada", MARKER), (2, bot, "Coverage"), *((number, bot, f"{MARKER}\nOld") for number in ours)]
    write({"comments.json": json.dumps([{"id": n, "user": {"login": who}, "body": body} for n, who, body in comments])})
    gh = 'if [ "$2" = --paginate ]; then jq "$5" comments.json; else echo "$GH_HOST $*"; fi'
    variables = {"GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "o/r", "NUMBER": "7"}
    plan = base64.b64encode(gzip.compress(b"$(new) plan\n")).decode()
    done = step("Keep one comment up to date", {"gh": gh}, PLAN=plan, **variables)
    assert done.stdout == f"git.example.com api --silent --method {request_} --field body=@plan.md\n"
    assert Path("plan.md").read_text() == "$(new) plan\n"


def test_the_pre_commit_hooks_stop_stale_overlays(gpugen):
    def exit_codes():
        return [
            gpugen(*hook["entry"].split()[1:]).exit_code for hook in load(tools.CHECKOUT / ".pre-commit-hooks.yaml")
        ]

    gpugen("init")
    assert exit_codes() == [0, 1]
    gpugen("render")
    assert exit_codes() == [0, 0]
