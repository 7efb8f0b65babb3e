"""The fields that are decoded of a Karpenter NodePool, and what is kept of them."""

from webhook.cluster.shapes import Shape
from webhook.engine.nodes.node import NODE_POOL
from webhook.engine.nodes.node_pool import NodePool
from webhook.engine.nodes.selectors import INTEGER, STABLE, of_map
from webhook.engine.nodes.taints import Taint
from webhook.engine.pod import Expression, Metadata, View
from webhook.engine.quantity import Quantity, parse_resources

_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


class _ClaimSpec(View, frozen=True):
    requirements: list[Expression] | None = None
    taints: list[Taint] | None = None
    """`startupTaints` are left out, since they go by themselves."""


class _Template(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: _ClaimSpec = _ClaimSpec()


class _Spec(View, frozen=True):
    template: _Template = _Template()
    limits: dict[str, Quantity] | None = None
    replicas: int | None = None


class NodePoolShape(Shape, frozen=True):
    spec: _Spec = _Spec()

    def keep(self) -> NodePool:
        name, template = self.metadata.name or "", self.spec.template
        labels = of_map({**(template.metadata.labels or {}), NODE_POOL: name})[0]
        requirements = [*labels, *map(_as_in_kubernetes, template.spec.requirements or ())]
        taints, limits = tuple(template.spec.taints or ()), parse_resources(self.spec.limits or {})
        return NodePool(name, requirements, taints, limits, self.spec.replicas)


def _as_in_kubernetes(requirement: Expression) -> Expression:
    key, values = STABLE.get(requirement.key, requirement.key), requirement.values or []
    if requirement.operator in _INCLUSIVE and len(values) == 1 and INTEGER.fullmatch(values[0]):
        operator, shift = _INCLUSIVE[requirement.operator]
        return Expression(key, operator, [str(int(values[0]) + shift)])
    return Expression(key, requirement.operator, values)
