"""The results of tests: for a person, for a program, and for a CI server."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from xml.etree import ElementTree

from webhook.commands.explain.trace import trace
from webhook.commands.test.suite import Result, Run
from webhook.engine.basics.wording import listed, printable


def as_text(run: Run) -> str:
    lines = []
    for result in run.results:
        lines.append(printable(f"{'ok  ' if result.passed else 'FAIL'} {result.file}:{result.line}: {result.name}"))
        lines += [] if result.passed else [f"     {line}" for line in _failure(result)]
    failed = sum(not result.passed for result in run.results)
    return "\n".join([*lines, *_unreached(run), f"{len(run.results) - failed} passed, {failed} failed"])


def as_json(run: Run) -> str:
    tests = [
        {
            **{key: getattr(result, key) for key in ("name", "file", "line", "passed", "expected", "got")},
            "steps": result.explanation.as_json()["steps"],
        }
        for result in run.results
    ]
    failed = sum(not result.passed for result in run.results)
    counts = {"passed": len(tests) - failed, "failed": failed}
    return json.dumps({**counts, "tests": tests, "unreachedRules": run.unreached}, indent=2)


def as_junit(run: Run) -> str:
    root = ElementTree.Element("testsuites", _counts(run.results), name="poolfit")
    for file, group in groupby(run.results, lambda result: result.file):
        results = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _counts(results), name=file)
        for result in results:
            place = {"classname": file, "file": file, "line": str(result.line)}
            case = ElementTree.SubElement(suite, "testcase", place, name=printable(result.name))
            if not result.passed:
                lines = list(_failure(result))
                ElementTree.SubElement(case, "failure", message="; ".join(lines[:2])).text = "\n".join(lines)
    if unreached := list(_unreached(run)):
        ElementTree.SubElement(root[-1], "system-out").text = "\n".join(unreached)
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return data.decode()


def _counts(results: list[Result]) -> dict[str, str]:
    return {"tests": str(len(results)), "failures": str(sum(not result.passed for result in results))}


def _failure(result: Result) -> Iterator[str]:
    yield f"expected {_spelled(result.expected)}"
    yield f"got {_spelled({key: value for key, value in result.got.items() if value or key in result.expected})}"
    yield from (line.plain for line in trace(result.explanation))


def _spelled(facts: Mapping[str, object]) -> str:
    return printable(", ".join(f"{key} {value}" if value else f"no {key}" for key, value in facts.items()))


def _unreached(run: Run) -> Iterator[str]:
    return (f"{policy}: no test reaches rule {listed(rules, len(rules))}" for policy, rules in run.unreached.items())
