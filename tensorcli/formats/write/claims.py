"""Checks a file and replaces it as one step among rival runs, with no locks and no guess at who is still alive.

A run moves its draft into a folder of claims beside the file, and moves all other drafts back out. Then it checks the
file, and renames its draft from that folder onto the file. Of two runs that overlap, the later to list the folder finds
the other's draft either still there or already published. In the first case it moves the draft out, so the other's
rename fails; in the second its own check fails. So a run that is killed or suspended at any point holds nobody up, and
can do no harm if it wakes.
"""

import errno
import os
import random
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import suppress

_MAX_ATTEMPTS = 100
_PAUSE_S = 0.05


def rename_after_check(draft: str, path: str, check: Callable[[], None]) -> None:
    """Renames `draft` to `path`, unless `check` raises. After any failure the draft is back under its own name."""
    folder, name = os.path.split(path)
    # The folder is named by a hash, as the file's name may be too long to extend. Some file systems ignore case.
    claims = os.path.join(folder, f".tensorcli-{zlib.crc32(os.fsencode(name.lower())):08x}.claims")
    for attempts_left in reversed(range(_MAX_ATTEMPTS)):
        try:
            _make_claims_folder(claims)
            _claim_and_rename(draft, claims, path, check)
            return
        except OSError as error:
            # A rival has moved the draft out or removed the folder, or has made the folder and not yet shared it.
            if not attempts_left or error.errno not in (errno.ENOENT, errno.ESTALE, errno.EACCES):
                raise
        finally:
            # This fails while a rival's draft is in it, and then the rival removes it.
            with suppress(OSError):
                os.rmdir(claims)
        time.sleep(random.uniform(0, _PAUSE_S))


def _make_claims_folder(claims: str) -> None:
    """Makes the folder, if need be, with the same group and permissions as its parent."""
    parent = os.stat(os.path.dirname(claims))
    try:
        os.mkdir(claims, 0o700)
    except FileExistsError:
        found = os.lstat(claims)
        # In a sticky folder such as /tmp, a stranger who owned the claims folder could swap our draft for another.
        is_strangers = parent.st_mode & stat.S_ISVTX and found.st_uid != os.geteuid()
        if is_strangers or not stat.S_ISDIR(found.st_mode):
            raise OSError(f"{claims} is in the way") from None
        return
    # Some file systems have neither groups nor modes.
    with suppress(OSError):
        os.chown(claims, -1, parent.st_gid, follow_symlinks=False)
    with suppress(OSError):
        mode = stat.S_IMODE(parent.st_mode) | stat.S_IRWXU
        if os.stat(claims).st_gid != parent.st_gid:
            mode &= ~stat.S_IRWXG
        os.chmod(claims, mode)


def _claim_and_rename(draft: str, claims: str, path: str, check: Callable[[], None]) -> None:
    ours = os.path.basename(draft)
    try:
        os.rename(draft, os.path.join(claims, ours))
        for rival in os.listdir(claims):
            if rival != ours:
                _withdraw(claims, rival)
        check()
        os.replace(os.path.join(claims, ours), path)
    except BaseException:
        with suppress(OSError):
            _withdraw(claims, ours)
        raise


def _withdraw(claims: str, name: str) -> None:
    """Moves a draft back beside the file, where its run expects it."""
    with suppress(FileNotFoundError):
        os.rename(os.path.join(claims, name), os.path.join(os.path.dirname(claims), name))
