"""A command's outputs: locked, checked before the work starts, and never in place of an input or another's file."""

import hashlib
import itertools
import json
import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mindread.files.drafts import WORK as WORK
from mindread.files.drafts import flush, locked_draft, not_ours, put_in_place, real_file, writing
from mindread.files.inputs import Inputs, watch_inputs
from mindread.runtime.errors import MindreadWarning, OutputError

MANIFEST = ".mindread-files.json"
"""The name and digest of each file of a folder's result. Only these are ever replaced or deleted."""


@contextmanager
def output_file(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` in one step if the block succeeds."""
    with output_files([path], overwrite) as (draft,):
        yield draft


@contextmanager
def output_files(paths: Sequence[str | Path], overwrite: bool = False) -> Iterator[list[Path]]:
    """As `output_file`, for files that belong together: all are replaced, or none."""
    with ExitStack() as stack:
        files = []
        for path in paths:
            stack.enter_context(writing(path))
            target = real_file(path)
            staging = stack.enter_context(locked_draft(target.with_name(f".{target.name}{WORK}"), path))
            files.append(_File(path, target, staging))
            files[-1].check(overwrite)
        with watch_inputs([file.target for file in files]):
            yield [file.draft for file in files]
        for file in files:
            file.check(overwrite)  # it may have been saved from an editor since
        with ExitStack() as swaps:
            for file in files:
                swaps.enter_context(file.swapped())


class _File:
    """An output among the user's files. A hidden record beside it has the digest of what was written."""

    def __init__(self, name: str | Path, target: Path, staging: Path) -> None:
        self.name, self.target, self.draft = name, target, staging / Path(name).name
        self._record = target.with_name(f".{target.name}.mindread")

    def check(self, overwrite: bool) -> None:
        if not self.target.exists():
            return
        with writing(self.name):
            recorded = self._record.read_bytes() if self._record.is_file() else b""
            if self.target.stat().st_size and not (recorded and _digest(self.target).encode() in recorded):
                raise not_ours(self.name)
        if not overwrite:
            raise OutputError(f"{self.name} already exists. Choose another name, or replace it with --overwrite.")

    @contextmanager
    def swapped(self) -> Iterator[None]:
        """Put the draft in place, and undo that if the block fails."""
        earlier, record = (self.draft.with_name(self.draft.name + ending) for ending in (".earlier", ".record"))
        with writing(self.name):
            if self.target.exists():
                shutil.copyfile(self.target, earlier)
            # Both versions, so that the record holds whichever of them a kill leaves.
            record.write_text("".join(f"{_digest(it)}\n" for it in (self.draft, earlier) if it.exists()))
            flush(self.draft)
            flush(record)
            record.replace(self._record)
            put_in_place(self.draft, self.target)
        try:
            yield
        except BaseException:
            if earlier.exists():
                put_in_place(earlier, self.target)
            else:
                self.target.unlink()
                self._record.unlink()
            raise


@contextmanager
def output_folder(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Give an empty folder to write to, whose files take the place of the result in `path` if the block succeeds.

    Until they have, the block's finished work is kept as checkpoints.
    """
    from mindread.runtime.checkpoints import checkpoints

    with writing(path):
        folder = Path(path).expanduser().absolute()
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{path} is a file. Give the name of a folder.")
        with locked_draft(folder / WORK, path) as staging:
            _roll_back(folder)
            if not overwrite and any(not entry.name.startswith(".") for entry in folder.iterdir()):
                raise OutputError(f"{path} is not empty. Choose another folder, or write there with --overwrite.")
            with checkpoints(folder / WORK):
                with watch_inputs([folder / name for name in _our_files(folder)]) as inputs:
                    yield staging
                _publish(staging, folder, _our_files(folder) if overwrite else [], inputs)


def _publish(staging: Path, folder: Path, earlier: list[str], inputs: Inputs) -> None:
    """Swap the files by renaming alone. The earlier ones are kept, with a journal, until every new one is in.

    A rename swaps one file or one whole folder, and nothing swaps several at once. This folder cannot be swapped whole,
    since it may hold the user's own files. So the journal tells the next run what to undo after a kill.
    """
    drafts = [draft for draft in sorted(staging.rglob("*")) if draft.is_file()]
    digests = {draft.relative_to(staging).as_posix(): _digest(draft) for draft in drafts}
    inputs.refuse_to_replace(folder / name for name in (*digests, *earlier))
    (staging / MANIFEST).write_text(json.dumps(digests, indent=1))
    names, earlier = [*digests, MANIFEST], [*earlier, MANIFEST]
    journal = staging / WORK
    journal.write_text(json.dumps({name: digest for name, digest in digests.items() if name not in earlier}))
    for draft in (*drafts, staging / MANIFEST, journal):
        flush(draft)
    for name in names:
        if name not in earlier and os.path.lexists(folder / name):
            _set_aside(folder / name)
    try:
        journal.replace(folder / WORK / "journal")
        for name in earlier:
            if (folder / name).exists():
                _move(folder / name, folder / WORK / "earlier" / name, folder / name)
        for name in names:
            _move(staging / name, folder / name, folder / name)
        (folder / WORK / "journal").unlink()
    finally:
        _roll_back(folder)


def _roll_back(folder: Path) -> None:
    """Undo a swap that was cut short, if there is one: remove the files that it added, and restore the others."""
    journal, earlier = folder / WORK / "journal", folder / WORK / "earlier"
    if journal.exists():
        for name in _our_files(folder, journal):
            (folder / name).unlink()
        for kept in sorted(earlier.rglob("*")):
            if kept.is_file():
                place = folder / kept.relative_to(earlier)
                _move(kept, place, place)
        journal.unlink()
    shutil.rmtree(earlier, ignore_errors=True)


def _our_files(folder: Path, manifest: Path | None = None) -> list[str]:
    """The listed files that are inside the folder and still as they were written."""
    try:
        digests = dict(json.loads((manifest or folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    inside = [name for name in digests if (folder / name).resolve().is_relative_to(folder.resolve())]
    return [name for name in inside if (folder / name).is_file() and _digest(folder / name) == digests[name]]


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"kept-{number}-{path.name}") for number in itertools.count(1))
    with writing(path):
        kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    message = f"{path} was changed or made by something else, so it is kept as {kept.name}."
    warnings.warn(message, MindreadWarning, stacklevel=2)


def _move(source: Path, target: Path, known_as: Path) -> None:
    with writing(known_as):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)


def _digest(path: Path) -> str:
    with writing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
