"""What DaemonSets and static pods take of a node."""

from collections import Counter

from webhook.cluster import resources
from webhook.cluster.objects import Objects
from webhook.engine.nodes.node import Node
from webhook.engine.nodes.selectors import of_pod
from webhook.engine.quantity import PODS
from webhook.engine.size import pod_size
from webhook.fleet.api_defaults import ApiDefaults

FOR_DAEMON_OVERHEAD = (resources.DAEMONSETS, resources.LIMIT_RANGES, resources.RUNTIME_CLASSES, resources.PODS)


class DaemonOverhead:
    def __init__(self, objects: Objects) -> None:
        defaults = ApiDefaults(objects)
        specs = [defaults.pod(pod, key.partition("/")[0]).spec for key, pod in objects[resources.DAEMONSETS].items()]
        self._daemons = [(spec, of_pod(spec), {**pod_size(spec), PODS: 1}) for spec in specs]
        self._static: dict[str, Counter[str]] = {}
        for node, size in filter(None, objects[resources.PODS].values()):
            self._static.setdefault(node, Counter()).update({**size, PODS: 1})

    def of(self, node: Node) -> dict[str, int]:
        """Returns the amounts, none of them zero. Transient taints are ignored, since the DaemonSets arrive later."""
        reserve = Counter(self._static.get(node.name))
        for spec, wanted, size in self._daemons:
            named = spec.node_name in (None, "", node.name)
            if named and node.matches(wanted) and not node.untolerated(spec.tolerations or ()):
                reserve.update(size)
        return dict(+reserve)
