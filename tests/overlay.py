"""Reads rendered files the way their consumers do, with none of gpugen's own code."""

import functools
import json
import re

from ruamel.yaml import YAML

from tests.harness import tools

ANNOTATION_LIMIT = 256 * 1024


def annotation_bytes(manifest):
    """The size of the copy that client-side apply keeps, which Go's JSON encoder writes."""
    text = json.dumps(manifest, ensure_ascii=False, separators=(",", ":"))
    return len(re.sub("[<>&\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text).encode())


def documents(text):
    return list(YAML(typ="safe").load_all(text))


def tree(folder):
    """The bytes of every file below a folder, by relative path."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def built(folder):
    """What kustomize makes of a folder, by kind and name."""
    objects = documents(tools.run("kustomize", "build", folder))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def spec_of(patch):
    """The spec that a patch gives an object that has none."""
    obj = {}
    for field in patch["fields"]:
        value = field["value"]
        if field["how"] == "tolerate":
            wanted = [{"key": t["key"], "operator": "Exists", "effect": t["effect"]} for t in value["taints"]]
            value = list({json.dumps(each): each for each in value["builtIn"] + wanted}.values())
        *parents, last = field["path"]
        functools.reduce(lambda inner, key: inner.setdefault(key, {}), parents, obj)[last] = value
    return obj["spec"]


class Overlay:
    def __init__(self, path):
        self.path = path

    def __contains__(self, name):
        return (self.path / name).exists()

    def text(self, name):
        return (self.path / name).read_bytes().decode()

    def json(self, name):
        return json.loads(self.text(name))

    def spec(self, name):
        return spec_of(self.json(name))

    def object(self, name, kind):
        [found] = [each for each in documents(self.text(name)) if each["kind"] == kind]
        return found

    def build(self):
        return built(self.path)
