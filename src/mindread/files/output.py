"""Outputs that are checked before the work starts, and appear whole or not at all."""

import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindread.runtime.errors import MindreadError, MindreadWarning

WORK = ".mindread-work"
"""Inside an output folder until a run succeeds: its checkpoints and the files that it is still writing."""
MANIFEST = ".mindread-files.json"
"""The name and digest of each file of the result. Only these are ever replaced or deleted."""


@contextmanager
def output_file(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` in one step if the block succeeds."""
    with _writing(path):
        target = Path(os.path.realpath(Path(path).expanduser()))
        if target.exists() and not target.is_file():
            raise MindreadError(f"{path} is a folder or a device. Give the name of a file.")
        if target.exists() and not overwrite:
            raise MindreadError(f"{path} already exists. Choose another name, or replace it with --overwrite.")
        with _created(target.parent), tempfile.TemporaryDirectory(prefix=f"{WORK}-", dir=target.parent) as staging:
            draft = Path(staging, Path(path).name)
            yield draft
            _flush(draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def output_folder(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Give an empty folder to write to, whose files take the place of the result in `path` if the block succeeds."""
    with _writing(path):
        folder = Path(path).expanduser().absolute()
        if folder.exists():
            if not folder.is_dir():
                raise MindreadError(f"{path} is a file. Give the name of a folder.")
            _roll_back(folder)
            if not overwrite and any(not entry.name.startswith(".") for entry in folder.iterdir()):
                raise MindreadError(f"{path} is not empty. Choose another folder, or write there with --overwrite.")
        with _created(folder / WORK):
            with tempfile.TemporaryDirectory(prefix="draft-", dir=folder / WORK) as staging:
                yield Path(staging)
                _publish(Path(staging), folder, _our_files(folder) if overwrite else [])
            shutil.rmtree(folder / WORK, ignore_errors=True)


def _publish(staging: Path, folder: Path, earlier: list[str]) -> None:
    """Swap the files by renaming alone. The earlier ones are kept, with a journal, until every new one is in."""
    drafts = [draft for draft in sorted(staging.rglob("*")) if draft.is_file()]
    digests = {draft.relative_to(staging).as_posix(): _digest(draft) for draft in drafts}
    (staging / MANIFEST).write_text(json.dumps(digests, indent=1))
    names, earlier = [*digests, MANIFEST], [*earlier, MANIFEST]
    journal = staging / WORK
    journal.write_text(json.dumps({name: digest for name, digest in digests.items() if name not in earlier}))
    for draft in (*drafts, staging / MANIFEST, journal):
        _flush(draft)
    for name in names:
        if name not in earlier and os.path.lexists(folder / name):
            _set_aside(folder / name)
    shutil.rmtree(folder / WORK / "earlier", ignore_errors=True)
    try:
        journal.replace(folder / WORK / "journal")
        for name in earlier:
            if (folder / name).exists():
                _move(folder / name, folder / WORK / "earlier" / name)
        for name in names:
            _move(staging / name, folder / name)
        (folder / WORK / "journal").unlink()
    finally:
        _roll_back(folder)


def _roll_back(folder: Path) -> None:
    """Undo a swap that was cut short, if there is one: remove the files that it added, and restore the others."""
    journal, earlier = folder / WORK / "journal", folder / WORK / "earlier"
    if not journal.exists():
        return
    for name in _our_files(folder, journal):
        (folder / name).unlink()
    for kept in sorted(earlier.rglob("*")):
        if kept.is_file():
            _move(kept, folder / kept.relative_to(earlier))
    journal.unlink()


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
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    message = f"{path} was changed or made by something else, so it is kept as {kept.name}."
    warnings.warn(message, MindreadWarning, stacklevel=2)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and take away those that stay empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in new:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        concerned = Path(os.fsdecode(error.filename or path)).absolute()
        if WORK not in str(concerned) and not Path(path).absolute().is_relative_to(concerned):
            raise  # about some other file, which the block was reading
        name = re.sub(rf"{re.escape(WORK)}.draft-\w+.", "", str(path))  # as it would have been called
        raise MindreadError(f"Cannot write {name}: {error.strerror}. Mend that, or choose another place.") from error
