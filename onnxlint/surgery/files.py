"""What all writing of files has in common."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_MOST_LINKS = 40


def descriptor_of(path: Path) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for.

    Opening such a path anew would empty the file that the shell had opened for appending.
    """
    folders = {os.path.realpath("/dev/fd"), os.path.realpath("/proc/self/fd")}
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) in folders:
            return int(path.name)
        if not os.path.islink(path):
            break
        path = path.parent / os.readlink(path)
    return None


def is_stream(path: Path) -> bool:
    """Whether it is a descriptor, a device, a pipe or anything else that a new file must not replace."""
    return descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def inherit_access(new: Path, old: Path) -> None:
    """Give a file the mode of the one that it is to replace, and its owners as far as we may."""
    if not os.path.isfile(old):
        return
    status = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    if stat.S_IMODE(new.stat().st_mode) != stat.S_IMODE(status.st_mode):
        new.chmod(stat.S_IMODE(status.st_mode))
