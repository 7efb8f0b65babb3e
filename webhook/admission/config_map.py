"""Decodes a change to the policy's ConfigMap from its review, reading only the fields that the check needs."""

import msgspec
from msgspec import Struct, field

KEY = "policy.yaml"


class _Labels(Struct):
    managed_by: str = field(default="", name="app.kubernetes.io/managed-by")


class _Annotations(Struct):
    revision: str = field(default="", name="poolfit.dev/helm-revision")


class _Metadata(Struct):
    labels: _Labels = field(default_factory=_Labels)
    annotations: _Annotations = field(default_factory=_Annotations)


class _Text(Struct):
    policy: str | None = field(default=None, name=KEY)


class _Binary(Struct):
    policy: bytes | None = field(default=None, name=KEY)


class ConfigMap(Struct, rename="camel"):
    kind: str
    metadata: _Metadata = field(default_factory=_Metadata)
    data: _Text = field(default_factory=_Text)
    binary_data: _Binary = field(default_factory=_Binary)

    @property
    def policy(self) -> bytes | None:
        """The file that the kubelet would mount. kubectl puts one that is not UTF-8 into `binaryData`."""
        return self.binary_data.policy if self.data.policy is None else self.data.policy.encode()

    @property
    def revision(self) -> int:
        """The Helm revision that rendered it, or 0 if it names none."""
        text = self.metadata.annotations.revision
        return int(text) if text.isdecimal() and len(text) < 10 else 0


class ConfigMapChange(Struct):
    new: ConfigMap = field(name="object")
    old: ConfigMap | None = field(default=None, name="oldObject")

    @property
    def keeps_policy(self) -> bool:
        return self.old is not None and self.old.policy == self.new.policy

    @property
    def is_rollback(self) -> bool:
        """Nothing in a request says so. But Helm applies an earlier revision as that was rendered, with its number."""
        is_helms = self.new.metadata.labels.managed_by == "Helm"
        return is_helms and self.old is not None and self.new.revision < self.old.revision


class _Envelope(Struct):
    request: ConfigMapChange


def change_in(body: bytes | bytearray) -> ConfigMapChange | None:
    """Returns None unless the review creates or updates a ConfigMap."""
    try:
        change = msgspec.json.decode(body, type=_Envelope).request
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return change if change.new.kind == "ConfigMap" else None
