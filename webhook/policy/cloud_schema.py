"""The shape of the `cloud` block: the only part of a policy with a provider's nouns, read only by `render`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from webhook.policy.section import Section
from webhook.policy.values import GceName, Name, NodeCount


class GkePoolSection(Section):
    """A GKE node pool. Its labels and taints come from the tier."""

    name: GceName | None = None
    """The pool's name. The default is the pool that the tier selects, or else the tier's name."""
    machine_type: GceName
    min_nodes: NodeCount = 0
    max_nodes: Annotated[NodeCount, Field(ge=1)]
    """The most nodes that the pool may have, in all zones together."""
    disk_type: GceName = "pd-balanced"
    disk_size_gb: Annotated[int, Field(ge=10, le=65536)] = 30
    image_streaming: bool = True
    spot: bool = False
    gpu_type: GceName | None = None
    """The kind of GPU, such as nvidia-l4. The number of GPUs is the tier's allocatable nvidia.com/gpu."""

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min_nodes > self.max_nodes:
            raise ValueError(f"minNodes is {self.min_nodes}, above maxNodes, which is {self.max_nodes}")
        return self


class GkeSystemPoolSection(GkePoolSection):
    """The untainted pool, for the cluster's own pods, poolfit, and pods without a tier."""

    machine_type: GceName = "e2-standard-2"
    min_nodes: Annotated[NodeCount, Field(ge=1)] = 1
    max_nodes: Annotated[NodeCount, Field(ge=1)] = 3


class GkeSection(Section):
    system_pool: GkeSystemPoolSection | None = None
    pools: dict[Name, GkePoolSection] = {}
    """The settings of each tier's pool, by the name of the tier."""


class CloudSection(Section):
    """What `poolfit render` needs to build the tiers' pools. No decision reads it."""

    gke: GkeSection | None = None
