"""What is wrong with a policy, and where."""

from dataclasses import dataclass

from webhook.documents.text import InputError, Source
from webhook.documents.yaml_reader import HELM_ADVICE, Document, KeyPath
from webhook.engine.basics.wording import printable, shorten


@dataclass(frozen=True)
class Fault:
    path: KeyPath
    message: str
    line: int | None = None
    """The fault's line. It is set only if the line cannot be found from the path."""

    def __str__(self) -> str:
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{shorten(step, 80)}" for step in self.path)
        return printable(f"{key.removeprefix('.')}: {self.message}" if key else self.message)


class PolicyError(InputError):
    """All the faults of one file, a line each."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


def duplicates_in(document: Document) -> list[Fault]:
    return [Fault(path, f"duplicate key; it is already on line {was}", line) for path, line, was in document.duplicates]


def report(source: Source, document: Document, faults: list[Fault]) -> list[str]:
    texts = source.text.split("\n")
    lines = []
    for fault in faults:
        line = fault.line or document.line_of(fault.path)
        templated = line <= len(texts) and "{{" in texts[line - 1] and "{{" in fault.message
        lines.append((line, f"{source.name}:{line}: {Fault(fault.path, HELM_ADVICE) if templated else fault}"))
    return [text for _, text in sorted(dict.fromkeys(lines), key=lambda entry: entry[0])]
