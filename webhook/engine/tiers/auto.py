"""`auto`: the tier on which the pod's share of a node costs least."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Protocol

from msgspec import Struct

from webhook.engine.basics.bit_sets import Thresholds, first
from webhook.engine.basics.globs import Globs
from webhook.engine.quantity import CPU, MEMORY, Resources
from webhook.engine.tiers.tier import Tier

_PRICE_UNIT = 10**9  # Prices become integers, so that two costs that are equal compare equal.
_UNDECLARED = 2**128  # More than any pod can request.


class Requests(Protocol):
    @property
    def size(self) -> Resources: ...
    @property
    def accelerators(self) -> tuple[str, ...]: ...


class PricedTier(Struct, frozen=True):
    tier: Tier
    price: int
    accelerators: int
    memory: int
    cpu: int

    @classmethod
    def of(cls, tier: Tier, accelerators: Globs) -> "PricedTier":
        return cls(
            tier,
            price=round((tier.price or 0) * _PRICE_UNIT),
            accelerators=sum(amount for resource, amount in tier.room.items() if resource in accelerators),
            memory=tier.room.get(MEMORY) or _UNDECLARED,
            cpu=tier.room.get(CPU) or _UNDECLARED,
        )

    def cost(self, demand: Requests) -> float:
        """The hourly price of the pod's largest share of one node."""
        size, price = demand.size, self.price
        cost = max(price * size.get(CPU, 0) / self.cpu, price * size.get(MEMORY, 0) / self.memory)
        for resource in demand.accelerators:
            cost = max(cost, price * size[resource] / (self.tier.room.get(resource) or _UNDECLARED))
        return cost / _PRICE_UNIT


class _Ranking:
    """Offers in order of their price for one unit of a resource."""

    def __init__(self, offers: Sequence[PricedTier], amounts: Sequence[int]) -> None:
        order = sorted(range(len(offers)), key=lambda i: Fraction(offers[i].price, amounts[i]))
        self._offers = [(i, offers[i]) for i in order]
        self.cpu = Thresholds(offers[i].cpu for i in order)
        self.memory = Thresholds(offers[i].memory for i in order)
        self.shape = Thresholds(offers[i].memory / offers[i].cpu for i in order)

    def best(self, among: int, demand: Requests, passes: Callable[[Tier], bool]) -> list[tuple[float, int, Tier]]:
        among &= self.cpu.at_least(demand.size.get(CPU, 0)) & self.memory.at_least(demand.size.get(MEMORY, 0))
        while among:
            rank_by_size, offer = self._offers[first(among)]
            if passes(offer.tier):
                return [(offer.cost(demand), rank_by_size, offer.tier)]
            among &= among - 1  # Drops the tier that was just tried.
        return []


class AutoTiers:
    def __init__(self, tiers: Iterable[Tier], accelerators: Globs) -> None:
        offers = [PricedTier.of(tier, accelerators) for tier in tiers if tier.room and tier.auto]
        # Smallest first: every later sort is stable, and so breaks its ties this way.
        self.offers = sorted(offers, key=lambda o: (o.accelerators, o.memory, o.cpu, o.tier.name))
        self._plain = [offer for offer in self.offers if not offer.accelerators]
        self._accelerated = self.offers[len(self._plain) :]
        self._by_cpu = _Ranking(self._plain, [offer.cpu for offer in self._plain])
        self._by_memory = _Ranking(self._plain, [offer.memory for offer in self._plain])

    def candidates(self, demand: Requests) -> Sequence[PricedTier]:
        """Accelerator nodes are kept for the pods that need them."""
        return self._accelerated or self._plain if demand.accelerators else self._plain

    def choose(self, demand: Requests, passes: Callable[[Tier], bool]) -> Tier | None:
        cpu, memory = demand.size.get(CPU, 0), demand.size.get(MEMORY, 0)
        if demand.accelerators:
            fitting = [offer for offer in self._accelerated if passes(offer.tier)]
            return min(fitting, key=lambda offer: offer.cost(demand)).tier if fitting else None
        if not cpu and not memory:
            return next((offer.tier for offer in self._plain if passes(offer.tier)), None)
        # On nodes with at least the pod's memory per core, its largest share is CPU, so the best of them has the
        # cheapest cores. On the others it is memory. That leaves two finalists, however many tiers there are.
        shape = memory / cpu if cpu else float("inf")
        finalists = self._by_cpu.best(self._by_cpu.shape.at_least(shape), demand, passes)
        finalists += self._by_memory.best(~self._by_memory.shape.at_least(shape), demand, passes)
        return min(finalists)[2] if finalists else None
