"""A digest at the end of a file, which shows that mindread wrote it and that nothing has changed it since.

A format's own checksum only shows damage, and any program that saves the file renews it. This one shows a user's edit.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

from mindread.files.drafts import not_ours, real_file, replacing


class Seal(NamedTuple):
    """The text around the digest, which must mean nothing to other programs that read the format."""

    before: bytes
    after: bytes = b""
    unsealed_mark: bytes | None = None
    """Text near the end of a file with no seal, by which it is known as mindread's all the same."""

    @property
    def size(self) -> int:
        return len(self.of(b""))

    def of(self, content: bytes | memoryview) -> bytes:
        return self.before + hashlib.sha256(content).hexdigest().encode() + self.after

    def is_on(self, content: bytes) -> bool:
        return content[-self.size :].startswith(self.before)

    def is_intact(self, content: bytes) -> bool:
        return content.endswith(self.of(memoryview(content)[: -self.size]))

    def write(self, path: str | Path, content: bytes | memoryview) -> None:
        """Write the content and its seal. Only an empty file, or one that was written in this way, is replaced."""
        with replacing(path) as draft:
            if (target := real_file(path)).exists() and not self._may_replace(target):
                raise not_ours(path)
            with draft.open("wb") as file:
                file.write(content)
                file.write(self.of(content))

    def _may_replace(self, path: Path) -> bool:
        with path.open("rb") as file:  # only its end at first, since it may be anything
            file.seek(max(0, path.stat().st_size - 1000))
            end = file.read()
        if self.before in end:
            return self.is_intact(path.read_bytes())
        return not end or (self.unsealed_mark is not None and self.unsealed_mark in end)
