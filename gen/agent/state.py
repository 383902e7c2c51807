"""The list of shared objects that the agent has edited, by which it finds them after they have left the plan."""

from ..core import names
from .api import Api, config_map_path
from .documents import Json, read_record, write_record

_KEY = "edited.json"


class State:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._path = config_map_path(namespace, names.STATE)
        self.edited = _objects(api.get(self._path))
        """Each object's kind, by its path on the API server."""

    def remember(self, path: str, kind: str) -> None:
        """Called before the edit, so that a run killed between the two forgets nothing."""
        if path not in self.edited:
            self._store(self.edited | {path: kind})

    def forget(self, path: str) -> None:
        if path in self.edited:
            self._store({other: kind for other, kind in self.edited.items() if other != path})

    def _store(self, edited: dict[str, str]) -> None:
        self._api.edit(self._path, lambda state: write_record(state.setdefault("data", {}), _KEY, {"objects": edited}))
        self.edited = edited


def _objects(state: Json) -> dict[str, str]:
    return dict(read_record(state.get("data", {}), _KEY, names.STATE).get("objects", {}))
