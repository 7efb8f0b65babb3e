"""Where the volumes of a pod's claims can attach."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from webhook.engine.nodes.node_kind import HOSTNAME, ZONE
from webhook.engine.nodes.selectors import NODE_NAME, AnyOf, of_map
from webhook.engine.nodes.volumes import FreeVolumes, Volume
from webhook.engine.pod import ClaimSpec, ClaimTemplate, PodSpec

MOST_CLAIMS = 32
"""How many of a pod's claims are looked at. Any further ones count as unknown."""
_MOST_SEARCHES = 4  # How many different sets of free volumes one pod's claims may lead to.
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


class Claim(Struct, frozen=True, gc=False):
    volume: str = ""
    """The volume that the claim is bound to. If there is one, the other fields do not matter."""
    storage_class: str | None = None
    node: str = ""
    """The node for which the scheduler is having the volume made."""
    spec: ClaimSpec | None = None

    @classmethod
    def of(cls, claim: ClaimTemplate) -> "Claim":
        spec, annotations = claim.spec, claim.metadata.annotations or {}
        if spec.volume_name:
            return cls(spec.volume_name)
        storage_class = annotations.get(_CLASS_ANNOTATION, spec.storage_class_name)
        return cls("", storage_class, annotations.get(_SELECTED_NODE, ""), spec)


class StorageClass(Struct, frozen=True):
    nodes: Sequence[AnyOf]
    binds_at_once: bool
    provisions: bool
    default_since: str | None = None
    """For a default class, when it was made: of several, the newest counts."""
    provisioner: str = ""


class Reach(Struct, frozen=True, gc=False):
    """The nodes from which one claim's volume can be used."""

    claim: str
    nodes: Sequence[AnyOf] = ()
    open_keys: tuple[str, ...] = ()
    """The topology keys in which the volume may yet land anywhere, whatever the pod wants."""
    known: bool = True
    driver: str = ""
    contested: bool = False
    """Whether it counts on a free volume, which a pod that arrives at the same time may take, or which is not there."""


class Storage(Struct, frozen=True):
    claims: Mapping[str, Claim]
    """By `namespace/name`."""
    volumes: Mapping[str, Volume]
    classes: Mapping[str, StorageClass]
    free: FreeVolumes

    def reaches(self, spec: PodSpec, namespace: str) -> list[Reach]:
        claims: list[tuple[str, Claim | None]] = []
        for volume in spec.volumes or ():
            if source := volume.persistent_volume_claim:
                claims.append((source.claim_name, self.claims.get(f"{namespace}/{source.claim_name}")))
            elif volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                claims.append((template.metadata.name or "(ephemeral)", Claim.of(template)))
        reaches, unbound = [], []
        for name, claim in claims[:MOST_CLAIMS]:
            if claim and (bound := self.volumes.get(claim.volume)):
                reaches.append(Reach(name, bound.nodes, driver=bound.driver))
            else:
                unbound.append((name, claim))
        if len(claims) > MOST_CLAIMS:
            reaches.append(Reach(claims[MOST_CLAIMS][0], open_keys=(HOSTNAME,), known=False))
        return reaches + self._unbound(unbound, namespace) if unbound else reaches

    def lacks(self, key: str) -> bool:
        """Whether the claim, or the volume that it is bound to, is unknown."""
        claim = self.claims.get(key)
        return claim is None or (claim.volume != "" and claim.volume not in self.volumes)

    def _unbound(self, claims: list[tuple[str, Claim | None]], namespace: str) -> list[Reach]:
        # A claim of which nothing is known could get any free volume, and a local one ties it to a single host.
        anywhere = HOSTNAME if self.free.are_tied_to_nodes else ZONE
        reaches, seeking = [], []
        for name, claim in claims:
            if volume := self.free.kept.get(f"{namespace}/{name}"):
                reaches.append(Reach(name, volume.nodes, driver=volume.driver))
            elif claim is None or claim.spec is None:
                reaches.append(Reach(name, open_keys=(anywhere,), known=False))
            elif claim.node:
                reaches.append(Reach(name, [of_map({NODE_NAME: claim.node})]))
            else:
                class_name = self._default_class() if claim.storage_class is None else claim.storage_class
                made_by = self.classes.get(class_name)
                # Kubernetes binds a claim to a free volume that suits it, before it has a new one made.
                if made_by and made_by.provisions and not self.free.suiting(claim.spec, class_name):
                    reaches.append(_provisioned(name, made_by))
                else:
                    seeking.append((name, claim.spec, class_name))
        return reaches + list(self._among_free(seeking))

    def _default_class(self) -> str:
        defaults = [(each.default_since, name) for name, each in self.classes.items() if each.default_since is not None]
        newest = max(defaults, default=("", ""))[0]
        return min((name for since, name in defaults if since == newest), default="")

    def _among_free(self, claims: list[tuple[str, ClaimSpec, str]]) -> Iterator[Reach]:
        """For claims that go by the free volumes, as for local disks. Each claim needs a free volume of its own."""
        suiting = [self.free.suiting(spec, class_name) for _, spec, class_name in claims]
        searched = list(dict.fromkeys(suiting))[:_MOST_SEARCHES]
        for (name, _, class_name), own in zip(claims, suiting, strict=True):
            if own and own in searched:
                rivals = sum(1 for theirs in suiting if theirs and not theirs & ~own)
                nodes, storage_class = self.free.nodes_with(own, rivals), self.classes.get(class_name)
                driver = self.free.driver_of(own)
                if storage_class and not storage_class.binds_at_once:
                    yield Reach(name, nodes, driver=driver, contested=bool(nodes))
                else:
                    yield Reach(name, nodes, _left_to_chance(nodes), driver=driver)
            else:  # No free volume suits the claim, but one may yet appear on any host, or has and is not seen yet.
                yield Reach(name, open_keys=(HOSTNAME,), known=False, contested=True)


def _provisioned(claim: str, made_by: StorageClass) -> Reach:
    open_keys = tuple({ZONE: None, **_keys_of(made_by.nodes)}) if made_by.binds_at_once else ()
    return Reach(claim, made_by.nodes, open_keys, driver=made_by.provisioner)


def _left_to_chance(nodes: Sequence[AnyOf]) -> tuple[str, ...]:
    """Returns the topology keys in which the free volumes differ, since the claim may get any one of them."""
    keys = _keys_of(nodes)
    places = sum(len(each.values or (0,)) for any_of in nodes for expressions in any_of for each in expressions)
    return tuple(keys) if places > len(keys) else ()


def _keys_of(nodes: Sequence[AnyOf]) -> dict[str, None]:
    return {expression.key: None for any_of in nodes for expressions in any_of for expression in expressions}
