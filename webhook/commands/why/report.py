"""Writes the answer of `why`, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec
from rich.text import Text

from webhook.commands.explain.steps import describe
from webhook.commands.explain.trace import labelled
from webhook.commands.why.inquiry import Account, Inquiry
from webhook.engine.basics.wording import counted, listed, printable
from webhook.engine.record.record import Record
from webhook.engine.steps.choose_tier import without_slot
from webhook.fleet.location import NO_POOL, UNKNOWN_POOL
from webhook.fleet.verdict import State


def as_text(inquiry: Inquiry) -> Iterator[Text]:
    """Pods that would get the same lines share one entry. Pods that wait come first."""
    subject = inquiry.subject
    alike: dict[tuple[tuple[str, str], ...], list[Account]] = {}
    for account in sorted(inquiry.accounts, key=lambda account: not account.obstacle):
        alike.setdefault((("phase", account.phase or ""), *_lines(account)), []).append(account)
    if subject.name.kind != "Pod":
        yield Text(printable(f"{subject.name}: {counted(len(subject.pods), 'pod')}"), "bold")
        if subject.failure:
            yield labelled("cause", f"it cannot create pods: {subject.failure}")
    for (_, *lines), accounts in alike.items():
        first, nodes = accounts[0], sorted({account.node for account in accounts if account.node})
        if first.name:
            names = listed([account.name or "" for account in accounts], 3)
            title = f"Pod {subject.name.namespace}/{names}" if len(accounts) == 1 else f"{len(accounts)} pods, {names}"
            state = f"{first.phase}, on node {listed(nodes, 3)}" if nodes else f"{first.phase}, with no node"
            yield Text.assemble(
                (printable(title), "bold"), ": ", (state, "bold red" if first.obstacle else "bold green")
            )
        yield from (labelled(*line) for line in lines)
    if inquiry.unseen:
        yield Text(f"Not seen, for lack of the right to read them: {listed(inquiry.unseen, 20)}.", "yellow")
    yield from (Text(printable(note), "yellow") for note in inquiry.notes)


def _lines(account: Account) -> Iterator[tuple[str, str]]:
    if account.pool not in (None, NO_POOL, UNKNOWN_POOL):
        yield "pool", account.pool or ""
    if account.record:
        yield from _record(account.record)
    elif account.name:
        yield "decided", "nothing: no tier was named for it, it was skipped, or poolfit was not asked"
    yield "now", _now(account)
    if account.state and account.state not in (State.IN_PLACE, State.LEFT_ALONE):
        cause = account.target.cause if account.target and account.state is State.KEPT_OFF else ""
        yield "verdict", f"{account.state}: {cause}" if cause else account.state
    if account.not_started:
        yield "cause", f"not placement: it has a node, where it waits with {account.not_started}"
    if account.complaint:
        yield "scheduler", account.complaint
    if account.refusal:
        yield "autoscaler", account.refusal
    if account.advice:
        yield "controller", account.advice
    if account.obstacle:
        yield "cause", account.obstacle.cause
        yield "remedy", _remedy(account) or ""


def _destination(told: Record) -> str:
    tier = told.tier and f"tier {told.tier}" + (f" of split {told.split}" if told.split else "")
    return " and ".join(filter(None, (tier, told.machine_type and f"machine type {told.machine_type}"))) or "no tier"


def _record(record: Record) -> Iterator[tuple[str, str]]:
    message = without_slot(record.message)  # A split's pods then share an entry.
    yield "decided", f"{_destination(record)}{_mode(record)}: {message or record.reason}"
    if record.added and (added := describe(record.added)):
        yield "added", added
    if record.detour:
        yield "detour", "its owner's earlier pods found no node, so it is held less tightly until they move back"
    elif record.overflow and record.added and not record.added.node_affinity.preferred and not record.opened:
        yield "overflow", f"if it finds no node, it is made again, open to tier {listed(record.overflow)}"
    elif record.overflow:
        opened = f"; opened to it so far: {listed(record.opened)}" if record.opened else ""
        yield "overflow", f"it may also run on tier {listed(record.overflow)}{opened}"
    if record.unseen:
        yield "warning", f"poolfit decided without seeing {listed(record.unseen)}"


def _differs(account: Account) -> bool:
    return account.state.is_misplaced if account.state else bool(account.target and account.target.record.added)


def _now(account: Account) -> str:
    if account.target is None:
        return "unknown; give the policy with --policy"
    now, then = account.target.record, account.record
    if account.target.denied:
        return f"it would be denied: {now.message}"
    if then and not _differs(account) and (now.split or now.tier) == (then.split or then.tier):
        return "the same"
    added = f" ({describe(now.added)})" if then and then.tier == now.tier and now.added else ""
    return f"{_destination(now)}{added}{_mode(now)}: {now.message}"


def _mode(record: Record) -> str:
    return "" if record.applied else ", in audit mode and so to no effect"


def _remedy(account: Account) -> str | None:
    obstacle, record = account.obstacle, account.record
    if obstacle is None or obstacle.code in ("gated", "untried", "claim", "own-labels"):
        return obstacle and obstacle.remedy
    if account.target and _differs(account):
        now = account.target.record
        changed = " as that is now" if record and record.tier == now.tier else ""
        return f"re-create the pod, as a controller does when it is deleted: it would get {_destination(now)}{changed}"
    if record and obstacle.code in ("full", "no-node", "no-open-node") and record.overflow and not record.loose:
        if closed := [name for name in record.overflow[record.detour :] if name not in record.opened]:
            return f"if tier {closed[0]} opens after a wait, `poolfit controller` does that; else add nodes"
        return "every overflow tier is open to it already, so more nodes are needed"
    return obstacle.remedy


def as_json(inquiry: Inquiry) -> dict[str, Any]:
    return {
        **inquiry.subject.name._asdict(),
        "failure": inquiry.subject.failure,
        "pods": [_account(account) for account in inquiry.accounts],
        "unseen": inquiry.unseen,
        "notes": inquiry.notes,
    }


def _account(account: Account) -> dict[str, Any]:
    now, obstacle = account.target, account.obstacle
    return {
        "name": account.name,
        "phase": account.phase,
        "node": account.node,
        "pool": account.pool,
        "record": msgspec.to_builtins(account.record),
        "verdict": account.state,
        "now": now
        and {
            "tier": now.record.tier,
            "machineType": now.record.machine_type,
            "allowed": not now.denied,
            "mode": "enforce" if now.record.applied else "audit",
            "message": now.record.message,
            "source": account.source,
            "differs": _differs(account),
        },
        "obstacle": obstacle
        and {
            "code": obstacle.code,
            "cause": obstacle.cause,
            "remedy": _remedy(account),
            "scheduler": account.complaint,
            "tier": obstacle.tier,
            "autoscaler": account.refusal,
            "controller": account.advice,
        },
    }
