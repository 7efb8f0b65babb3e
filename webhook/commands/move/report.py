"""Writes what `move` found or did, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from webhook.commands.move.listing import Entry, Listing
from webhook.engine.basics.wording import counted, printable
from webhook.fleet.location import brief


def as_text(listing: Listing, *, applied: bool) -> Iterator[Text]:
    """Pods of one workload that would get the same line share it."""
    going = [entry for entry in listing.to_move if entry.moved is not False]
    failed = [entry for entry in listing.to_move if entry.moved is False]
    staying = [entry for entry in listing.entries if entry.stays and entry.moved is None]
    sections = (
        ("Moved" if applied else "Would move", "green", going),
        ("Not moved", "red", failed),
        ("Stay", "yellow", staying),
    )
    for title, style, entries in sections:
        lines: dict[tuple[str, str], list[str]] = {}
        for entry in entries:
            lines.setdefault((str(entry.workload), _way(entry)), []).append(entry.pod)
        if entries:
            yield Text(f"{title}: {counted(len(entries), 'pod')}", f"bold {style}")
        for (workload, way), pods in lines.items():
            names = f" ({', '.join(pods)})" if entries is not going and pods != [workload.rpartition("/")[2]] else ""
            yield Text(printable(f"  {workload}, {counted(len(pods), 'pod')}{names}: {way}"))
    if listing.slotted:
        verb = "took" if applied else "would take"
        yield Text(
            f"{counted(len(listing.slotted), 'pod')} on the right part of a split {verb} a slot there, without a move."
        )
    if listing.selection.node_labels:
        yield _left_behind(len(failed) + len(staying), listing, applied)
    elif not listing.entries:
        yield Text("Every running pod is where the policy would put it.")
    if (going or listing.slotted) and not applied:
        yield Text("Nothing was changed. Add --apply to move them.", "dim")


def _way(entry: Entry) -> str:
    if entry.stays:
        return f"on {brief(entry.pool)}: {entry.stays}"
    parts = [f"from {brief(entry.pool)} to {f'tier {entry.tier}' if entry.tier else 'any node'} ({entry.verdict})"]
    parts += [f"with a gap, since {entry.gap}"] if entry.gap else []
    parts += [entry.waits] if entry.waits and not entry.moved else []
    parts += [] if entry.has_room or entry.moved else ["no room yet, so a placeholder would ask for a node"]
    return "; ".join(parts)


def _left_behind(count: int, listing: Listing, applied: bool) -> Text:
    selection = listing.selection
    nodes = f"the nodes with {' or '.join(map('='.join, selection.node_labels))}"
    whose = f" of namespace {selection.namespace}" if selection.namespace else ""
    going = listing.going_with_nodes
    others = f", beside {counted(going, 'pod')} of DaemonSets and the like" if going else ""
    verb = "left" if applied else "would be left"
    return Text(printable(f"{counted(count, 'pod') if count else 'No pod'}{whose} {verb} on {nodes}{others}."), "bold")


def as_json(listing: Listing, *, applied: bool) -> dict[str, Any]:
    return {
        "applied": applied,
        "move": [
            _entry(entry) | {"hasRoom": entry.has_room, "gap": entry.gap, "waits": entry.waits, "moved": entry.moved}
            for entry in listing.to_move
        ],
        "stay": [_entry(entry) for entry in listing.entries if entry.stays and entry.moved is None],
        "slotted": len(listing.slotted),
        "notes": listing.notes,
    }


def _entry(entry: Entry) -> dict[str, Any]:
    return {
        **entry.workload._asdict(),
        "pod": entry.pod,
        "node": entry.node,
        "from": entry.pool,
        "to": entry.tier,
        "verdict": entry.verdict,
        "reason": entry.stays,
    }
