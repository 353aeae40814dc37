"""The steps of writing a file so that it appears whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mindread.runtime.errors import OutputError

WORK = ".mindread-work"
"""In the name of each folder that holds unfinished work: a lock, checkpoints, and files that are being written."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a path to write to, which replaces whatever file is at `path` in one step if the block succeeds."""
    with writing(path):
        target = real_file(path)
        with created(target.parent), tempfile.TemporaryDirectory(prefix=f"{WORK}-", dir=target.parent) as staging:
            draft = Path(staging, Path(path).name)
            yield draft
            flush(draft)
            put_in_place(draft, target)


def real_file(path: str | Path) -> Path:
    """Where a file of this name is, or would be, behind any links."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise OutputError(f"{path} is a folder or a device. Give the name of a file.")
    return target


def put_in_place(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def not_ours(path: str | Path) -> OutputError:
    return OutputError(
        f"{path} already exists, and was changed or made by something else, so it is never overwritten. "
        "Choose another name, or move that file."
    )


def flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def created(folder: Path) -> Iterator[None]:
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
def locked_draft(work: Path, name: str | Path) -> Iterator[Path]:
    """Keep other commands out of a work folder, and give an empty folder in it. The lock ends with the process."""
    from filelock import FileLock, Timeout

    lock, draft = work / "lock", work / "draft"
    with created(work), ExitStack() as held:
        try:
            held.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise OutputError(f"Another command is writing {name}. Wait for it, or choose another --out.") from None
        try:
            shutil.rmtree(draft, ignore_errors=True)  # a killed run leaves one
            draft.mkdir()
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            # While it is held, or another command could lose its own. On Windows, filelock removes it on release.
            with suppress(OSError):
                lock.unlink()
            held.close()
            with suppress(OSError):
                work.rmdir()


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Put the system's errors about this output, or about a draft of it, into one line."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        concerned, place = (
            os.path.realpath(Path(os.fsdecode(it)).expanduser()) for it in (error.filename or path, path)
        )
        if WORK not in concerned and not Path(place).is_relative_to(concerned):
            raise  # about some other file, which the block was reading
        name = re.sub(rf"[^/\\]*{re.escape(WORK)}.draft.", "", str(path))  # as it would have been called
        if isinstance(error, PermissionError) and os.path.isfile(place):  # noqa: PTH113 (Path's can raise)
            remedy = "If it is open in another program, such as Excel, close it and run this again."
        else:
            remedy = "Mend that, or choose another place."
        raise OutputError(f"Cannot write {name}: {error.strerror}. {remedy}") from error
