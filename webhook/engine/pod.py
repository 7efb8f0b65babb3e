"""The parts of a pod and its namespace that a decision reads.

These are views, decoded straight from JSON with every other field skipped. They are never written back: that
would drop what they do not know. None means absent, which a patch must tell from empty.
"""

from typing import Annotated

from msgspec import Meta, Struct, field

from webhook.engine.basics.tolerations import Toleration
from webhook.engine.quantity import Quantity

Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
_USUAL_GRACE_PERIOD = 30


class View(Struct, frozen=True, rename="camel", gc=False):
    pass


class Requirements(View, frozen=True):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None


class RestartRule(View, frozen=True):
    action: str = ""


class Container(View, frozen=True):
    resources: Requirements | None = None
    restart_policy: str | None = None
    image: str | None = None
    restart_policy_rules: list[RestartRule] | None = None


class Expression(View, frozen=True):
    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class Term(View, frozen=True):
    match_expressions: list[Expression] | None = None
    match_fields: list[Expression] | None = None


class LabelSelector(View, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[Expression] | None = None


class Terms(View, frozen=True):
    node_selector_terms: list[Term] | None = None


class Preference(View, frozen=True):
    weight: Int32 = 0
    preference: Term = Term()


class NodeAffinity(View, frozen=True):
    required: Terms | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[Preference] | None = field(default=None, name="preferredDuringSchedulingIgnoredDuringExecution")


class PodTerm(View, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None


class PodAffinity(View, frozen=True):
    required: list[PodTerm] | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class Affinity(View, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(View, frozen=True):
    topology_key: str = ""
    when_unsatisfiable: str = ""
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    max_skew: Int32 = 1
    min_domains: Int32 | None = None
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None

    @property
    def is_required(self) -> bool:
        return self.when_unsatisfiable != "ScheduleAnyway"


class System(View, frozen=True):
    name: str = "linux"


class Owner(View, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    api_version: str = ""


class Metadata(View, frozen=True):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[Owner] | None = None
    deletion_timestamp: str | None = None


class ClaimSpec(View, frozen=True):
    volume_name: str | None = None
    storage_class_name: str | None = None
    access_modes: list[str] | None = None
    volume_mode: str | None = None
    selector: LabelSelector | None = None
    resources: Requirements = Requirements()


class ClaimTemplate(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()


class ClaimSource(View, frozen=True):
    claim_name: str = ""


class EphemeralSource(View, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class CsiSource(View, frozen=True):
    driver: str = ""


class EmptyDir(View, frozen=True):
    medium: str = ""


class VolumeSource(View, frozen=True):
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    csi: CsiSource | None = None
    host_path: View | None = None
    empty_dir: EmptyDir | None = None


class PodSpec(View, frozen=True):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Requirements | None = None
    overhead: dict[str, Quantity] | None = None
    node_name: str | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: list[Toleration] | None = None
    runtime_class_name: str | None = None
    resource_claims: list[View] | None = None
    os: System | None = None
    volumes: list[VolumeSource] | None = None
    topology_spread_constraints: list[Spread] | None = None
    priority_class_name: str | None = None
    service_account_name: str | None = None
    service_account: str | None = None
    scheduler_name: str | None = None
    scheduling_gates: list[View] | None = None
    scheduling_group: View | None = None
    workload_ref: View | None = None
    host_network: bool | None = None
    host_users: bool | None = None
    termination_grace_period_seconds: int | None = None

    @property
    def grace_period(self) -> int:
        seconds = self.termination_grace_period_seconds
        return _USUAL_GRACE_PERIOD if seconds is None else max(seconds, 0)

    @property
    def has_claims(self) -> bool:
        return any(volume.persistent_volume_claim or volume.ephemeral for volume in self.volumes or ())

    @property
    def claim_names(self) -> list[str]:
        return [source.claim_name for volume in self.volumes or () if (source := volume.persistent_volume_claim)]

    @property
    def affinity_terms(self) -> list[PodTerm]:
        return _required(self.affinity.pod_affinity if self.affinity else None)

    @property
    def anti_affinity_terms(self) -> list[PodTerm]:
        return _required(self.affinity.pod_anti_affinity if self.affinity else None)

    @property
    def required_terms(self) -> list[Term]:
        """The required node affinity: a node must satisfy one of these, if there are any."""
        node = self.affinity.node_affinity if self.affinity else None
        return (node.required.node_selector_terms if node and node.required else None) or []

    @property
    def preferred_terms(self) -> list[Preference]:
        node = self.affinity.node_affinity if self.affinity else None
        return (node.preferred if node else None) or []


def _required(affinity: PodAffinity | None) -> list[PodTerm]:
    return (affinity.required if affinity else None) or []


_NO_METADATA = Metadata()


class Pod(View, frozen=True):
    spec: PodSpec
    metadata: Metadata | None = None

    @property
    def meta(self) -> Metadata:
        return self.metadata or _NO_METADATA

    @property
    def labels(self) -> dict[str, str]:
        return (self.metadata or _NO_METADATA).labels or {}

    @property
    def annotations(self) -> dict[str, str]:
        return (self.metadata or _NO_METADATA).annotations or {}


class Namespace(View, frozen=True):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    readable: bool = True
    """False when there is a cluster but it could not be asked, so that the labels are unknown rather than empty."""

    @classmethod
    def of(
        cls, name: str, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
    ) -> "Namespace":
        """Returns a namespace with the name label that an API server gives each one."""
        return cls(name, {**(labels or {}), "kubernetes.io/metadata.name": name}, annotations or {})
