"""The files that a command is given: by name, as standard input, or as a folder of them."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from webhook.documents.text import STDIN, InputError, Source, name_of, read_source

DOCUMENTS = (".yaml", ".yml", ".json")
_TOP_LEVEL = [re.compile(rf"""(^(- +)?|[{{,]\s*)["']?{key}["']?\s*:""", re.MULTILINE) for key in ("apiVersion", "kind")]


def files_in(folder: Path) -> list[Path]:
    """Returns the files at any depth of the folder, leaving out hidden files and folders."""
    files = sorted(each for each in folder.rglob("*") if each.is_file())
    return [each for each in files if not any(part.startswith(".") for part in each.relative_to(folder).parts)]


class Inputs:
    def __init__(self, names: Sequence[str], other_suffixes: Collection[str] = ()) -> None:
        """From a folder, this takes the manifests and any file whose suffix is in `other_suffixes`."""
        self._names = names
        self._other_suffixes = other_suffixes
        self._passed_over: list[str] = []

    def __iter__(self) -> Iterator[Source]:
        for name in self._names:
            if name != STDIN and Path(name).is_dir():
                yield from self._of_folder(Path(name))
            elif (source := read_source(name)).text and not source.text.isspace():
                yield source
            else:
                raise _empty(source.name)

    def _of_folder(self, folder: Path) -> Iterator[Source]:
        """Passes over files without a Kubernetes object, such as a chart's values, a policy or a README."""
        taken = 0
        for file in files_in(folder):
            suffix = file.suffix.lower()
            source = read_source(file) if suffix in (*DOCUMENTS, *self._other_suffixes) else None
            if source and (suffix not in DOCUMENTS or all(key.search(source.text) for key in _TOP_LEVEL)):
                taken += 1
                yield source
            else:
                self._passed_over.append(name_of(file))
        if not taken:
            raise InputError(f"{name_of(folder)}: no file in this folder has a Kubernetes object")

    def nothing_in_them(self) -> InputError:
        return _empty(", ".join(map(name_of, self._names)))

    def notes(self) -> list[str]:
        files = ", ".join(self._passed_over)
        return [f"Files passed over, as they have no Kubernetes object: {files}."] if files else []


def _empty(name: str) -> InputError:
    return InputError(
        f"{name}: the input is empty; if a command such as `helm template` wrote it, see whether that failed"
    )
