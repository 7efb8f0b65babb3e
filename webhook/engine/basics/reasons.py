"""The stable codes in records, log lines and metrics. docs/decisions.md explains each."""

from enum import StrEnum


class Outcome(StrEnum):
    PLACED = "placed"
    LOOSE = "loose"
    UNSTEERED = "unsteered"
    SKIPPED = "skipped"
    UNPLACEABLE = "unplaceable"
    DENIED = "denied"
    ERROR = "error"


class Reason(StrEnum):
    # How the tier or the machine type was chosen.
    POD_SELECTOR = "pod-selector"
    POD_TIER = "pod-tier"
    NAMESPACE_TIER = "namespace-tier"
    RULE = "rule"
    DEFAULT_TIER = "default-tier"
    MACHINES_TIER = "machines-tier"
    AUTO = "auto"
    FALLBACK = "fallback"
    SPLIT = "split"
    RETRY = "retry"
    MISSED = "missed"
    NO_TIER = "no-tier"
    MACHINE_OWN = "machine-own"
    MACHINE_FIT = "machine-fit"
    MACHINE_DEFAULT = "machine-default"

    # Why the pod was skipped.
    NOT_POD_CREATE = "not-pod-create"
    MIRROR_POD = "mirror-pod"
    IGNORE_LABEL = "ignore-label"
    SKIPPED_NAMESPACE = "skipped-namespace"
    SKIPPED_OWNER = "skipped-owner"
    OUT_OF_SCOPE = "out-of-scope"
    NODE_NAME = "node-name"
    DAEMONSET = "daemonset"
    FARGATE = "fargate"
    OWN_NODES = "own-nodes"

    # Why its tier would have stranded it, so that it got none.
    ALONE_LABELS = "alone-labels"
    ALONE_OS = "alone-os"
    ALONE_ARCHITECTURE = "alone-architecture"
    ALONE_TAINT = "alone-taint"
    ALONE_SIZE = "alone-size"
    ALONE_VOLUME = "alone-volume"
    ALONE_SPREAD = "alone-spread"
    ALONE_AFFINITY = "alone-affinity"
    ALONE_WHITELIST = "alone-whitelist"
    ALONE_DRIVER = "alone-driver"
    ALONE_FEATURE = "alone-feature"
    ALONE_NEVER = "alone-never"
    ALONE_UNPROVEN = "alone-unproven"

    # Why it has nowhere to go.
    UNKNOWN_TIER = "unknown-tier"
    FORBIDDEN_TIER = "forbidden-tier"
    BAD_ATTRIBUTE = "bad-attribute"
    BAD_TIER_NAME = "bad-tier-name"
    NO_FIT = "no-fit"
    TOO_COMPLEX = "too-complex"
    MACHINE_UNKNOWN = "machine-unknown"
    MACHINE_BAD_VALUE = "machine-bad-value"
    MACHINE_NO_FIT = "machine-no-fit"

    # Why no decision could be made.
    UNREADABLE_NAMESPACE = "unreadable-namespace"
    UNREADABLE_POD = "unreadable-pod"
    INTERNAL_ERROR = "internal-error"

    @property
    def leaves_alone(self) -> bool:
        return self.startswith("alone-")
