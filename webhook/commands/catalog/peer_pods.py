"""The machine types that a peer-pods ConfigMap allows. Any other one would fail when the pod's VM is created."""

from dataclasses import dataclass

from msgspec import Struct

from webhook.documents.objects import read_objects
from webhook.documents.text import InputError, Source
from webhook.engine.basics.wording import listed

# For each CLOUD_PROVIDER: the key of the allowed types, the key of the default type, and the built-in default.
_PROVIDERS = {
    "aws": ("PODVM_INSTANCE_TYPES", "PODVM_INSTANCE_TYPE", "m6a.large"),
    "azure": ("AZURE_INSTANCE_SIZES", "AZURE_INSTANCE_SIZE", "Standard_DC2as_v5"),
    "gcp": ("GCP_INSTANCE_TYPES", "GCP_MACHINE_TYPE", "e2-medium"),
    "ibmcloud": ("IBMCLOUD_PODVM_INSTANCE_PROFILE_LIST", "IBMCLOUD_PODVM_INSTANCE_PROFILE_NAME", None),
}
_TRUE = ("1", "t", "true")


@dataclass(frozen=True)
class Allowed:
    where: str
    names: tuple[str, ...]
    default: str | None
    needs_sev_snp: bool


class _ConfigMap(Struct):
    data: dict[str, str | None] | None = None


def read_allowed(source: Source) -> Allowed:
    candidates = []
    for found in read_objects(source):
        if found.kind != "ConfigMap":
            continue
        data = {key: text or "" for key, text in (found.read(_ConfigMap).data or {}).items()}
        provider = data.get("CLOUD_PROVIDER", "").strip()
        is_known, is_confidential = provider in _PROVIDERS, data.get("DISABLECVM", "").lower() not in _TRUE
        for list_key, default_key, built_in in [_PROVIDERS[provider]] if is_known else _PROVIDERS.values():
            default = data.get(default_key) or (built_in if is_known else None)
            # Like cloud-api-adaptor, this keeps spaces in names, and allows only the default type if there is no list.
            if names := [name for name in data.get(list_key, "").split(",") if name] or ([default] if default else []):
                candidates.append(
                    Allowed(found.where, tuple(dict.fromkeys(names)), default, provider == "aws" and is_confidential)
                )
    if not candidates:
        keys = listed(["CLOUD_PROVIDER", *(keys[0] for keys in _PROVIDERS.values())])
        raise InputError(f"{source.name}: no ConfigMap in it tells the types; that takes one of {keys}")
    if len({(allowed.names, allowed.default) for allowed in candidates}) > 1:
        raise InputError(f"{source.name}: it has several lists of types; keep one ConfigMap, and set CLOUD_PROVIDER")
    return candidates[0]
