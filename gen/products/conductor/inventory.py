"""Reads the `conductor` section."""

from typing import NamedTuple

from ...findings import Mistake
from ...inventory.sections import ClusterReader, Part
from ...source import File, Position
from . import profiles


class Service(NamedTuple):
    name: str
    profile: str
    """The exported XML."""
    gpus_per_instance: int
    exclusive: bool


class Services(list[Service]):
    """The section's services, by name."""


def read(reader: ClusterReader) -> Services:
    services = Services()
    for name, value in reader.named_files(reader.document["conductor"]["services"]):
        path = ("conductor", "services", name)
        if "baseFile" in value:
            with reader.report.reading(*path):
                gpus, exclusive = reader.setting(*path, "gpusPerInstance"), reader.setting(*path, "exclusive")
                services.append(Service(name, _profile(reader.base_file(value)[0]), gpus, exclusive))
    return services


def _profile(file: File) -> str:
    try:
        return profiles.read(file.content)
    except profiles.NotAProfile as error:
        position = Position(file, error.line, error.column)
        cure = "copy the file that `egosh service view NAME -p` writes, in the encoding that its first line declares"
        raise Mistake("invalid-base-file", position, f"this is not a service profile: {error}", cure) from None


PART = Part(read)
