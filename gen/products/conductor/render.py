"""Reads the `conductor` section, and sets the GPU parameters in each service profile that it names."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from ...inventory.sections import ClusterReader
from ...model.cluster import Cluster
from ...model.part import Output, Part, Reader
from ...text.findings import Mistake
from ...text.source import File, Position

_NAMESPACE = "http://www.platform.com/ego/2005/05/schema/sc"
# IBM does not say where the GPU parameters go. They follow the other one-line settings, ahead of these blocks.
_BLOCKS = ("ControlPolicy", "AllocationSpecification", "ActivityDescription")
_EMPTY_ELEMENT = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*/>""")


class Service(NamedTuple):
    name: str
    profile: str
    """The exported XML."""
    gpus_per_instance: int
    exclusive: bool

    @property
    def path(self) -> str:
        return f"conductor/{self.name}.xml"


class Services(list[Service]):
    """The section's services, by name."""


class _Element(NamedTuple):
    name: str
    prefix: str
    start: int
    end: int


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
    """Return the profile as UTF-8 text with Unix line ends."""
    pieces: list[str] = []
    parser = expat.ParserCreate()
    parser.DefaultHandler = pieces.append
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        parser.Parse(file.content, True)
        text = re.sub(r"\r\n?", "\n", "".join(pieces))
        text = re.sub(r"""(?i)\A(<\?xml[^>]*encoding=["'])(?!utf-8)[^"']*""", r"\1UTF-8", text)
        if _children(text.encode()):
            return text
        problem, position = "its ServiceDefinition is empty", Position(file)
    except expat.ExpatError as error:
        problem, position = expat.errors.messages[error.code], Position(file, error.lineno, error.offset + 1)
    except (LookupError, ValueError) as error:
        problem, position = str(error), Position(file)
    cure = "copy the file that `egosh service view NAME -p` writes, in the encoding that its first line declares"
    raise Mistake("invalid-base-file", position, f"this is not a service profile: {problem}", cure)


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("it has a DOCTYPE, whose entities gpugen will not expand")


def outputs(cluster: Cluster) -> Iterator[Output]:
    for service in cluster.section(Services) or ():
        yield Output(service.path, "conductor/service.xml.j2", {"profile": _with_gpus(service)}, Reader.PEOPLE)


def _with_gpus(service: Service) -> str:
    """Return the profile with its GPU parameters set, and every other byte as it was."""
    parameters = {
        "UseGPU": "true",
        "ExclusiveGPU": "true" if service.exclusive else "false",
        "InstanceToSlotRatio": f"1:{service.gpus_per_instance}",
    }
    xml = service.profile.encode()
    for name, value in parameters.items():
        children = _children(xml)
        if present := [child for child in children if child.name == name]:
            for child in reversed(present):
                xml = xml[: child.start] + _element(child.prefix, name, value) + xml[child.end :]
            continue
        block = next((index for index, child in enumerate(children) if child.name in _BLOCKS), len(children))
        neighbour = children[max(block - 1, 0)]
        before = xml[: neighbour.start]
        indent = before[max(before.rfind(b"\n"), len(before.rstrip())) :]
        new = _element(neighbour.prefix, name, value)
        if block:
            xml = xml[: neighbour.end] + indent + new + xml[neighbour.end :]
        else:
            xml = before + new + indent + xml[neighbour.start :]
    return xml.decode()


def _element(prefix: str, name: str, value: str) -> bytes:
    tag = f"{prefix}:{name}" if prefix else name
    return f"<{tag}>{value}</{tag}>".encode()


def _children(xml: bytes) -> list[_Element]:
    """Return the root's own children in the `sc` namespace, with their byte spans."""
    parser = expat.ParserCreate("utf-8", namespace_separator=" ")
    parser.namespace_prefixes = True
    children: list[_Element] = []
    starts: list[int] = []

    def start(tag: str, _attributes: object) -> None:
        if not starts and tag.split(" ")[:2] != [_NAMESPACE, "ServiceDefinition"]:
            raise ValueError("its root element is not sc:ServiceDefinition")
        starts.append(parser.CurrentByteIndex)

    def end(tag: str) -> None:
        first = starts.pop()
        namespace, name, prefix, *_ = *tag.split(" "), "", ""
        if len(starts) == 1 and namespace == _NAMESPACE:
            empty = _EMPTY_ELEMENT.match(xml, first)
            last = empty.end() if empty else xml.index(b">", parser.CurrentByteIndex) + 1
            children.append(_Element(name, prefix, first, last))

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.Parse(xml, True)
    return children


PART = Part(read, outputs=outputs)
