"""Packs pods onto nodes of one size by first fit, in two orders, and keeps the result with fewer nodes.

First fit is close to what kube-scheduler does with MostAllocated scoring. A cleverer packing would promise node counts
that no scheduler reaches. Largest first suits large pods. But it leaves the smallest pods for last, where they meet the
pod limit together on nearly empty nodes, so the other order is shuffled, as in a real cluster.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import ceil, inf
from operator import le, truediv
from typing import NamedTuple

Size = tuple[int, ...]
"""One amount for each resource of the node."""

# With two resources a search takes at most 4 steps a level. With more, a subtree can seem to hold a fitting pod and
# not do so. Giving up then leaves a gap on one node, where going on could take quadratic time.
_MOST_STEPS = 400
_OPEN_NODES = 64  # In shuffled order a pod tries only this many of the newest nodes, which keeps the time linear.
_BATCH_NODES = 100  # A batch's last node is partly empty, so a batch of this size overstates by at most 1%.


class FilledNode(NamedTuple):
    pods: dict[Size, int]
    copies: int
    """How many nodes hold exactly these pods."""


def largest_first(sizes: Iterable[Size], room: Size) -> list[Size]:
    """By the largest share of a node, then by the other shares."""
    return sorted(sizes, key=lambda size: (sorted(map(truediv, size, room), reverse=True), size), reverse=True)


def pack(sizes: Mapping[Size, int], room: Size, slots: int) -> list[FilledNode]:
    """`sizes` has the number of pods of each size, none larger than `room`. A node takes at most `slots` pods."""
    nodes = list(pack_largest_first(sizes, room, slots))
    if node_count(nodes) == _fewest_nodes(sizes, room, slots):
        return nodes
    return min(nodes, list(pack_shuffled(sizes, room, slots)), key=node_count)


def node_count(nodes: Iterable[FilledNode]) -> int:
    return sum(node.copies for node in nodes)


def _fewest_nodes(sizes: Mapping[Size, int], room: Size, slots: int) -> int:
    totals = [sum([size[at] * count for size, count in sizes.items()]) for at in range(len(room))]
    return ceil(max(sum(sizes.values()) / slots, *map(truediv, totals, room)))


def pack_shuffled(sizes: Mapping[Size, int], room: Size, slots: int) -> Iterator[FilledNode]:
    """Many pods of few sizes are cut into equal batches, and only one batch is packed."""
    while sizes:
        # With no more batches than this, they hold at least half of the pods, and so the loop soon ends.
        most_batches = sum(sizes.values()) // (2 * len(sizes))
        batches = max(1, min(most_batches, _fewest_nodes(sizes, room, slots) // _BATCH_NODES))
        # Sorting by a hash shuffles them so that one more pod leaves the order of the others as it was.
        batch = sorted([(size, n) for size, count in sizes.items() for n in range(count // batches)], key=hash)
        for pods in _first_fit([size for size, _ in batch], room, slots):
            yield FilledNode(Counter(pods), batches)
        sizes = {size: count % batches for size, count in sizes.items() if count % batches}


def _first_fit(pods: list[Size], room: Size, slots: int) -> list[list[Size]]:
    # All of a node's free amounts are fields of one integer, each with a guard bit above it. One subtraction then
    # tries a pod in every resource: a field that is too small borrows its guard bit.
    width = max(slots, *room).bit_length() + 1

    def fields(amounts: Iterable[int]) -> int:
        return sum([amount << at * width for at, amount in enumerate(amounts)])

    guards = fields([1 << width - 1] * (len(room) + 1))
    empty, needs = guards + fields((slots, *room)), {size: fields((1, *size)) for size in set(pods)}
    free: list[int] = []
    nodes: list[list[Size]] = []
    for size in pods:
        need = needs[size]
        for at in range(max(0, len(free) - _OPEN_NODES), len(free)):
            if (free[at] - need) & guards == guards:
                free[at] -= need
                nodes[at].append(size)
                break
        else:
            free.append(empty - need)
            nodes.append([size])
    return nodes


def pack_largest_first(sizes: Mapping[Size, int], room: Size, slots: int) -> Iterator[FilledNode]:
    """Fills one node at a time, each with the largest waiting pods that fit.

    That gives the same as trying each pod on each node, which is quadratic. A tree finds the next pod instead.
    """
    order = largest_first(sizes, room)
    waiting = [sizes[size] for size in order]
    by_resource: dict[int, list[int]] = {}
    for rank, size in enumerate(order):
        shares = list(map(truediv, size, room))
        by_resource.setdefault(shares.index(max(shares)), []).append(rank)
    shelves = [_Shelf(ranks, order) for ranks in by_resource.values()]

    left = sum(waiting)
    while left:
        taken = _fill(shelves, order, waiting, room, slots)
        if not taken:
            raise ValueError("a pod is larger than the node")
        # The next nodes would be filled alike for as long as each of these sizes lasts.
        copies = min(waiting[shelf.ranks[at]] // count for shelf, at, count in taken)
        for shelf, at, count in taken:
            waiting[shelf.ranks[at]] -= count * copies
            left -= count * copies
            if not waiting[shelf.ranks[at]]:
                shelf.remove(at)
        yield FilledNode({order[shelf.ranks[at]]: count for shelf, at, count in taken}, copies)


class _Shelf:
    """The pod sizes that are dominated by one resource, largest first, under a tree of each resource's minimum.

    Being sorted by that resource is what lets the minima of a subtree tell whether anything in it fits.
    """

    def __init__(self, ranks: list[int], order: list[Size]) -> None:
        self.ranks = ranks
        self._leaves = 1 << len(ranks).bit_length()
        self._nothing = (inf,) * len(order[0])
        tree: list[tuple[float, ...]] = [self._nothing] * (2 * self._leaves)
        tree[self._leaves : self._leaves + len(ranks)] = [order[rank] for rank in ranks]
        for index in range(self._leaves - 1, 0, -1):
            tree[index] = tuple(map(min, tree[2 * index], tree[2 * index + 1]))
        self._tree = tree

    def first_fitting(self, start: int, free: Size) -> int | None:
        tree, leaves = self._tree, self._leaves
        index = start + leaves
        index //= index & -index  # The largest subtree that begins at `start`.
        for _ in range(_MOST_STEPS):
            if all(map(le, tree[index], free)):
                if index >= leaves:
                    return index - leaves
                index *= 2
            else:
                index += 1
                index //= index & -index
                if index == 1:
                    break
        return None

    def remove(self, position: int) -> None:
        tree, index = self._tree, position + self._leaves
        tree[index] = self._nothing
        while index := index // 2:
            least = tuple(map(min, tree[2 * index], tree[2 * index + 1]))
            if least == tree[index]:
                break
            tree[index] = least


def _fill(
    shelves: list[_Shelf], order: list[Size], waiting: list[int], free: Size, slots: int
) -> list[tuple[_Shelf, int, int]]:
    """Fills one empty node. Returns the shelf, the position and the number of pods for each size that it takes."""
    taken = []
    starts = dict.fromkeys(shelves, 0)  # Room only shrinks, so what was passed over once never fits later.
    while slots:
        starts = {shelf: at for shelf, start in starts.items() if (at := shelf.first_fitting(start, free)) is not None}
        if not starts:
            break
        rank, shelf = min([(shelf.ranks[at], shelf) for shelf, at in starts.items()])
        size = order[rank]
        count = min(slots, waiting[rank], *[room // amount for room, amount in zip(free, size, strict=True) if amount])
        free = tuple([room - count * amount for room, amount in zip(free, size, strict=True)])
        slots -= count
        taken.append((shelf, starts[shelf], count))
        starts[shelf] += 1
    return taken
