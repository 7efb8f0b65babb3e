"""The ConfigMap that holds the detours. The controller writes it, and the server and the commands read it."""

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from webhook.cluster.api import APPLY_PATCH, Api
from webhook.cluster.installation import Installation
from webhook.cluster.resources import Resource
from webhook.engine.pod import Metadata, View
from webhook.engine.snapshot.detours import Detour, Key

log = logging.getLogger(__name__)

NAME = "poolfit-detours"
MOST_DETOURS = 2000  # With the longest names, so many stay well under the 1 MiB that a ConfigMap holds.
_KEY = "detours.jsonl"
_decode = msgspec.json.Decoder(Detour).decode


class Stored(NamedTuple):
    by_key: Mapping[Key, Detour] = {}
    damaged: int = 0
    """How many lines could not be read."""
    version: str | None = None


class _Versioned(Metadata, frozen=True):
    resource_version: str | None = None


class _Shape(View, frozen=True):
    metadata: _Versioned = _Versioned()
    data: dict[str, str] | None = None

    def keep(self) -> Stored:
        """Each line is read by itself, so that damage to one costs one owner a wait."""
        found, damaged = {}, 0
        for line in filter(str.strip, (self.data or {}).get(_KEY, "").split("\n")):
            try:
                detour = _decode(line)
                found[detour.key] = detour
            except (msgspec.DecodeError, RecursionError):
                damaged += 1
        if damaged:
            log.warning("passing over %d damaged lines of ConfigMap %s; their pods will wait again", damaged, NAME)
        return Stored(found, damaged, self.metadata.resource_version)


def detours_in(installation: Installation) -> Resource[Stored]:
    path = f"/api/v1/namespaces/{installation.namespace}/configmaps"
    return Resource("ConfigMap", path, _Shape, fields=f"metadata.name={NAME}", optional=True)


def read_stored(api: Api, installation: Installation) -> Stored:
    found = api.find(detours_in(installation).path_of(NAME))
    return msgspec.convert(found, _Shape).keep() if found else Stored()


def write_stored(api: Api, installation: Installation, detours: Iterable[Detour], version: str | None) -> None:
    """Raises a 409 if the ConfigMap has changed since `version`. Unlike a create, an apply can be allowed by name."""
    text = "".join(f"{msgspec.json.encode(each).decode()}\n" for each in sorted(detours, key=lambda each: each.key))
    metadata = {"name": NAME, **({"resourceVersion": version} if version else {})}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {_KEY: text}}
    path, headers = detours_in(installation).path_of(NAME), {"Content-Type": APPLY_PATCH}
    api.call("PATCH", path, body, headers=headers, fieldManager="poolfit-controller", force="true")
