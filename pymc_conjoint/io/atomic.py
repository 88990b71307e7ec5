"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pymc_conjoint.io.files import File


@contextmanager
def replacing(path: File) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file to ``path`` if all goes well.

    The temporary file has the name of ``path``, so a writer that goes by the suffix works as
    usual. A file that is replaced keeps its permissions. A symbolic link stays a link, and the
    file that it points to is replaced.
    """
    given = Path(path).expanduser()
    if given.is_dir():
        raise IsADirectoryError(f"{str(given)!r} is a folder. Give the name of a file.")
    if given.exists() and not given.is_file():
        # A pipe or a device has no old contents to protect, and must not become a file.
        yield given
        return

    target = given.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} for {given.name!r}.")
    # Renaming would go straight past a file's write protection.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{str(target)!r} is read-only.")

    # Beside the target, because a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
        temporary = Path(folder, given.name)
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
