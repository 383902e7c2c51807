"""What `gpugen render` does to the overlays folder."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gen.render.folder import Folder
from tests.harness.tools import CHECKOUT
from tests.overlay import tree


def cluster(nodes="n1", more=""):
    return f"version: 1\npools: {{a: {{gpu: T4, gpusPerNode: 1, nodes: [{nodes}]}}}}\n{more}"


def with_argocd(server):
    return cluster(more=f"argocd: {{repoURL: r, server: https://{server}}}")


@pytest.fixture
def overlays(write, gpugen, workdir):
    """Two rendered clusters."""
    write({"inventories/one.yaml": with_argocd("one"), "inventories/two.yaml": with_argocd("two")})
    assert gpugen("render").stderr == "Rendered 2 clusters; changed in overlays: argocd, base, one and two.\n"
    return workdir / "overlays"


def test_a_second_run_touches_nothing(overlays, gpugen):
    before = (overlays / "one").stat()
    assert gpugen("render").stderr == gpugen("render", "--check").stderr == "overlays is up to date for 2 clusters.\n"
    assert (overlays / "one").stat() == before


def test_check_prints_a_small_diff_for_a_small_edit_and_writes_nothing(overlays, write, gpugen, snapshot):
    write({"inventories/one.yaml": with_argocd("one").replace("n1", "n1, n2")})
    gpugen("render")
    before = tree(overlays)
    write({"inventories/one.yaml": with_argocd("one").replace("n1", "n0, n1, n2")})
    result = gpugen("render", "--check")
    assert (result.exit_code, tree(overlays)) == (1, before)
    assert [line for line in result.stdout.splitlines()[2:] if line[0] in "+-"] == ['+    "n0",']
    assert result.output == snapshot


def test_check_names_the_agents_program_and_shows_only_the_other_files(overlays, gpugen):
    for name in ("base/agent.yaml", "one/agent.yaml"):
        (overlays / name).write_text("# of another release\n")
    result = gpugen("render", "--check")
    program, other = result.stdout.split("--- a/overlays/one/agent.yaml\n")
    assert program == "The agent's program differs, and is not shown: overlays/base/agent.yaml\n"
    assert "-# of another release" in other
    assert result.exit_code == 1


def test_check_sees_a_hand_edit_but_not_a_checkout_with_crlf(overlays, gpugen):
    for name, content in tree(overlays).items():
        (overlays / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert gpugen("render", "--check").exit_code == 0
    (overlays / "two/deployment.yaml").unlink()
    assert "stale for two" in gpugen("render", "--check").stderr


def test_a_listing_saved_with_a_byte_order_mark_is_read_like_any_other(overlays, gpugen):
    listing = overlays / "base/.gpugen"
    listing.write_text(listing.read_text(), "utf-8-sig")
    assert gpugen("render", "--check").exit_code == 0


def test_a_merge_conflict_in_a_listing_is_rendered_away_with_the_files_of_both_sides(overlays, write, gpugen):
    before, listing = tree(overlays), overlays / "one/.gpugen"
    conflict = (
        "<<<<<<< HEAD\nours.yaml\n||||||| 1a2b\n=======\ntheirs.yaml\n>>>>>>> parent of 3c4d (gpus: add a pool)\n"
    )
    listing.write_text(listing.read_text() + conflict)
    write({"overlays/one/ours.yaml": "x", "overlays/one/theirs.yaml": "x"})
    assert (gpugen("render").exit_code, tree(overlays)) == (0, before)


@pytest.mark.parametrize("sides", [("0.2.0", "9.0.0"), ("9.0.0", "0.2.0")])
def test_a_merge_conflict_does_not_hide_a_later_version(overlays, gpugen, sides):
    conflict = "<<<<<<< HEAD\nneeds: gpugen {} or later\n=======\nneeds: gpugen {} or later\n>>>>>>> main\n"
    (overlays / "base/.gpugen").write_text(conflict.format(*sides))
    assert "gpugen 9.0 rendered overlays" in gpugen("render").stderr


def test_the_order_of_keys_and_entries_does_not_matter(write, gpugen):
    first = "a: {gpu: T4, gpusPerNode: 1, nodes: [x, y], labels: {k: v, l: w}, taints: [k:NoSchedule, l:NoSchedule]}"
    other = "a: {taints: [l:NoSchedule, k:NoSchedule], labels: {l: w, k: v}, nodes: [y, x], gpusPerNode: 1, gpu: T4}"
    second = "b: {gpu: A30, gpusPerNode: 1, nodes: []}"
    write({"inventories/c.yaml": f"version: 1\npools: {{{first}, {second}}}"})
    gpugen("render")
    write({"inventories/c.yaml": f"pools: {{{second}, {other}}}\nversion: 1"})
    assert gpugen("render", "--check").exit_code == 0


def test_an_error_in_one_cluster_writes_none(overlays, write, gpugen):
    before = tree(overlays)
    write({"inventories/one.yaml": cluster("n2"), "inventories/two.yaml": cluster("N2")})
    result = gpugen("render")
    assert (result.exit_code, tree(overlays)) == (1, before)
    assert result.stderr.endswith("Found 1 error. Nothing was written.\n")
    gpugen("render", "-o", "fresh")
    assert not (overlays.parent / "fresh").exists()


def test_only_its_own_stale_files_go(overlays, write, gpugen):
    mine = dict.fromkeys(["README.md", "one/nodes/mine.json", "two/notes.txt", "mine/kustomization.yaml"], b"mine")
    write({f"overlays/{name}": content for name, content in mine.items()})
    write({"inventories/one.yaml": "version: 1\npools: {}"})
    (overlays.parent / "inventories/two.yaml").unlink()
    assert "Removed two," in gpugen("render").stderr
    gpugen("render", "-o", "fresh")
    assert tree(overlays) == tree(overlays.parent / "fresh") | mine
    assert not (overlays / "argocd").exists()


@pytest.mark.parametrize("mine", ["three/kustomization.yaml", "three/nodes", "three"])
def test_a_users_file_is_never_overwritten(overlays, write, gpugen, mine):
    write({f"overlays/{mine}": "mine", "inventories/three.yaml": cluster()})
    before = tree(overlays)
    result = gpugen("render")
    assert (result.exit_code, tree(overlays)) == (1, before)
    assert f"overlays/{mine} is in the way" in result.stderr


@pytest.mark.parametrize("argocd", ["argocd: {repoURL: other, server: https://moved}", ""])
def test_rendering_one_cluster_gives_what_rendering_all_would(overlays, write, gpugen, argocd):
    write({"inventories/one.yaml": cluster("n2", argocd)})
    assert gpugen("render", "inventories/one.yaml").exit_code == 0
    assert gpugen("render", "--check").exit_code == 0


def test_rendering_one_cluster_leaves_another_stale(overlays, write, gpugen):
    write({"inventories/two.yaml": cluster("n2")})
    before = tree(overlays)
    assert gpugen("render", "inventories/one.yaml").exit_code == 0
    assert tree(overlays) == before


def test_one_cluster_cannot_change_the_agent_under_the_others(overlays, write, gpugen):
    write({"overlays/base/agent.yaml": "an older agent"})
    result = gpugen("render", "inventories/one.yaml")
    assert (result.exit_code, (overlays / "base/agent.yaml").read_text()) == (1, "an older agent")
    assert "Render the whole folder" in result.stderr


@pytest.mark.parametrize("line", ["../../precious/file", "WORKDIR/precious/file", "link/file"])
def test_an_edited_listing_cannot_delete_outside(overlays, workdir, write, gpugen, line):
    write({"precious/file": "x", "overlays/one/.gpugen": line.replace("WORKDIR", str(workdir))})
    (overlays / "one/link").symlink_to(workdir / "precious")
    assert "leads out of the overlay" in gpugen("render").stderr
    assert tree(workdir / "precious") == {"file": b"x"}


@pytest.mark.parametrize("link", ["three", "one/nodes", ".gpugen-scratch"])
def test_a_link_cannot_make_it_write_outside(overlays, workdir, write, gpugen, link):
    write({"precious/a.json": "x", "inventories/three.yaml": cluster()})
    shutil.rmtree(overlays / link, ignore_errors=True)
    (overlays / link).symlink_to(workdir / "precious")
    assert "link" in gpugen("render").stderr
    assert tree(workdir / "precious") == {"a.json": b"x"}


def write_until(step, signal_number, folder, changes):
    """Write in a child that gets the signal just before its `step`th change on disk. True if it got that far."""
    if not (child := os.fork()):
        steps = itertools.count()

        def interrupted(call):
            def wrapper(*args, **options):
                if next(steps) == step:
                    signal.raise_signal(signal_number)
                return call(*args, **options)

            return wrapper

        for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
            setattr(os, name, interrupted(getattr(os, name)))
        try:
            folder.write(changes)
        finally:
            os._exit(next(steps) > step)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_stopped_at_any_step_it_loses_nothing_and_the_next_render_finishes(tmp_path, signal_number):
    old = {"kept": {"a": "old", "stale/b": "old"}, "gone": {"a": "old", "b": "old"}}
    new = {"kept": {"a": "new", "added/c": "new"}, "gone": {}, "added": {"a": "new", "b": "new"}}

    def prepared(name):
        folder = Folder(tmp_path / name)
        folder.write(folder.changes(old))
        (folder.path / "kept/mine").write_text("mine")
        return folder

    before, after = prepared("before"), prepared("after")
    after.write(after.changes(new))
    for step in itertools.count():
        folder = prepared(str(step))
        if not write_until(step, signal_number, folder, folder.changes(new)):
            break
        assert (folder.path / "kept/mine").read_text() == "mine"
        folder.recover()
        if signal_number == signal.SIGINT:
            assert tree(folder.path) in (tree(before.path), tree(after.path)), step
        assert tree(folder.path).items() <= tree(before.path).items() | tree(after.path).items(), step
        wanted = new if step % 2 else old | {"added": {}}
        folder.write(folder.changes(wanted))
        assert tree(folder.path) == tree((after if step % 2 else before).path), step
    assert step > 10


def test_only_staged_files_are_cleared_from_the_scratch_folder(overlays, write, gpugen):
    write({"overlays/.gpugen-scratch/old/one/mine": "mine"})
    before = tree(overlays)
    write({"overlays/.gpugen-scratch/new/one/agent.yaml": "staged"})
    assert (gpugen("render").exit_code, tree(overlays)) == (0, before)


def test_a_users_files_are_neither_moved_nor_copied(overlays, write, gpugen):
    write({"overlays/one/mine/notes": "mine", "overlays/.gpugen-scratch/new/one/mine/notes": "an earlier copy"})
    os.mkfifo(overlays / "one/pipe")
    mine = [overlays / "one/mine", overlays / "one/mine/notes", overlays / "one/pipe"]
    for folder in (mine[0], overlays / ".gpugen-scratch/new/one/mine"):
        folder.chmod(0o555)
    before = [(path.stat().st_ino, path.stat().st_ctime_ns) for path in mine]

    for node in ("n2", "n3"):
        write({"inventories/one.yaml": cluster(node)})
        assert gpugen("render").exit_code == 0

    assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in mine] == before
    assert not (overlays / ".gpugen-scratch").exists()


def test_a_read_only_folder_of_its_own_stops_it_before_any_change(overlays, write, gpugen, monkeypatch):
    write({"inventories/one.yaml": cluster("n2"), "inventories/two.yaml": cluster("n2")})
    before = tree(overlays)
    monkeypatch.setattr(os, "access", lambda path, _: path != Path("overlays/two/nodes"))  # root ignores modes
    result = gpugen("render")
    assert (result.exit_code, tree(overlays)) == (2, before)
    assert result.stderr == "error: overlays/two/nodes: it is read-only. Nothing was written.\n"


def test_a_full_disk_gets_one_line_and_changes_nothing(overlays, write, gpugen, monkeypatch):
    write({"inventories/one.yaml": cluster("n2"), "inventories/two.yaml": cluster("n2")})
    before, room = tree(overlays), iter(range(1))

    def open_while_there_is_room(path, mode):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return Path(path).open(mode)

    monkeypatch.setattr("gen.render.folder.open", open_while_there_is_room, raising=False)
    result = gpugen("render")
    assert (result.exit_code, tree(overlays)) == (2, before)
    assert result.stderr == "error: overlays: No space left on device. Nothing was written.\n"


def test_a_second_render_waits_for_the_first(overlays, write, gpugen):
    write({"inventories/one.yaml": cluster("n2")})
    before = tree(overlays)
    command, environment = [sys.executable, "-m", "gen", "render"], os.environ | {"PYTHONPATH": str(CHECKOUT)}
    with Folder(overlays).locked(lambda: None):
        second = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        assert second.stderr.readline() == "Waiting for another render of overlays.\n"
        assert tree(overlays) == before
    assert "changed in overlays" in second.communicate()[1]
    assert gpugen("render", "--check").exit_code == 0


@pytest.mark.parametrize("folder", ["inventories/eu", "inventories"])
def test_a_folder_keeps_the_overlay_of_an_inventory_that_is_elsewhere(overlays, workdir, write, gpugen, folder):
    write({"inventories/eu/three.yaml": with_argocd("three"), "inventories/eu/gone.yaml": with_argocd("gone")})
    gpugen("render", "inventories", "inventories/eu")
    (workdir / "inventories/eu/gone.yaml").unlink()
    write({"inventories/exports/gone.yaml": "kind: ConfigMap", ".github/gone.yaml": cluster()})

    result = gpugen("render", folder)

    assert (result.exit_code, "Removed gone," in result.stderr, "Left " in result.stderr) == (0, True, True)
    assert gpugen("render", "--check", folder).exit_code == 0
    assert gpugen("render", "--check", "inventories", "inventories/eu").exit_code == 0


def test_a_folder_keeps_the_overlay_of_an_inventory_behind_a_link(overlays, workdir, gpugen, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    shutil.move(workdir / "inventories/two.yaml", outside)
    (workdir / "inventories/us").symlink_to(outside)
    (outside / "circle").symlink_to(workdir / "inventories")
    before = tree(overlays)

    assert gpugen("render", "inventories").exit_code == 0
    assert tree(overlays) == before


@pytest.mark.parametrize("keeps_folder", [True, False], ids=["empty", "removed, as git does"])
def test_the_last_inventory_takes_the_overlays_with_it(overlays, workdir, write, gpugen, keeps_folder):
    write({"overlays/README.md": "mine"})
    shutil.rmtree(workdir / "inventories")
    if keeps_folder:
        (workdir / "inventories").mkdir()
    assert gpugen("render", "--check").exit_code == 1
    assert "Removed one and two," in gpugen("render").stderr
    assert tree(overlays) == {"README.md": b"mine"}
    assert gpugen("render").exit_code == 2


@pytest.mark.parametrize("path", ["inventorise", "docs"])
def test_a_wrong_folder_removes_nothing(overlays, write, gpugen, path):
    write({"docs/README.md": "no inventory"})
    before = tree(overlays)
    assert (gpugen("render", path).exit_code, tree(overlays)) == (2, before)
