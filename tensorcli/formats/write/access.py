"""Gives a draft the owner, permissions, access list and extended attributes of the file that it will replace."""

import errno
import os
import struct
import sys
from contextlib import suppress

from tensorcli.formats.write.files import UNSUPPORTED

_POSIX_ACL = "system.posix_acl_access"
_NFS4_ACL = "system.nfs4_acl"
# These decide who may use a file, so losing one could widen access.
_LABELS = ("security.selinux", "security.SMACK64", "security.NTACL")
# These vouch for the old content or grant it privileges, and must not pass to new content.
_TIED_TO_CONTENT = ("security.capability", "security.ima", "security.evm")

# Linux stores a POSIX list as a 4-byte version, then a tag, rights and an ID for each entry.
_ACL_HEADER_BYTES = 4
_ACL_ENTRY = "<HHI"
_OWNING_GROUP = 0x04
_NAMED_GROUP = 0x08
_MASK = 0x10
_OTHERS = 0x20

# From <copyfile.h> on macOS.
_COPYFILE_ACL = 1
_COPYFILE_XATTR = 4


def copy_access(path: str, old: os.stat_result, draft: int) -> bool:
    """Gives the open file `draft` the access rules of `path`, whose status is `old`. Returns False if it cannot.

    The steps are ordered so that the draft is never open to anyone whom both it and the old file kept out.
    """
    # The rights that the old group had must not pass, even for a moment, to the draft's group.
    with suppress(OSError):
        os.fchmod(draft, 0o600)
    # Only a member may give a file to a group, and some file systems have no owners.
    with suppress(OSError):
        os.fchown(draft, -1, old.st_gid)
    try:
        _copy_rules(path, old, draft)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL, *UNSUPPORTED):
            raise
        return False
    # Only root may give a file away. It comes last, as the rest needs the owner's rights.
    with suppress(OSError):
        os.fchown(draft, old.st_uid, -1)
    return True


def _copy_rules(path: str, old: os.stat_result, draft: int) -> None:
    names = _attribute_names(path)
    _copy_attributes(path, names, draft)
    same_group = os.fstat(draft).st_gid == old.st_gid
    # Setting a list sets the mode too, and a chmod after that could rewrite the list.
    if _POSIX_ACL in names:
        acl = os.getxattr(path, _POSIX_ACL)
        os.setxattr(draft, _POSIX_ACL, acl if same_group else _acl_for_another_group(acl))
    elif _NFS4_ACL in names:
        if not same_group:
            raise OSError(errno.EPERM, "the access list would apply to another group")
        os.setxattr(draft, _NFS4_ACL, os.getxattr(path, _NFS4_ACL))
    else:
        # The draft may have inherited the folder's default list, whose entries the chmod would put into effect.
        if _POSIX_ACL in _attribute_names(draft):
            os.removexattr(draft, _POSIX_ACL)
        mode = old.st_mode & 0o777
        # Some file systems have no modes.
        with suppress(OSError):
            os.fchmod(draft, mode if same_group else _mode_for_another_group(mode))


def _attribute_names(file: str | int) -> list[str]:
    if not hasattr(os, "listxattr"):
        return []
    try:
        return os.listxattr(file)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return []


def _copy_attributes(path: str, names: list[str], draft: int) -> None:
    if sys.platform == "darwin":
        _copy_macos_attributes(path, draft)
    for name in names:
        if name in (_POSIX_ACL, _NFS4_ACL, *_TIED_TO_CONTENT):
            continue
        if name.startswith("user."):
            os.setxattr(draft, name, os.getxattr(path, name))
        elif name in _LABELS:
            label = os.getxattr(path, name)
            # Setting a label may be forbidden even where it would change nothing.
            if name not in _attribute_names(draft) or os.getxattr(draft, name) != label:
                os.setxattr(draft, name, label)
        else:
            # File systems show their own records, such as striping, as attributes that cannot be set.
            with suppress(OSError):
                os.setxattr(draft, name, os.getxattr(path, name))


def _copy_macos_attributes(path: str, draft: int) -> None:
    """The access list and the extended attributes, for which Python has no calls on macOS."""
    import ctypes

    library = ctypes.CDLL(None, use_errno=True)
    with open(path, "rb") as old:
        if library.fcopyfile(old.fileno(), draft, None, _COPYFILE_ACL | _COPYFILE_XATTR) < 0:
            raise OSError(ctypes.get_errno(), "cannot copy the file's attributes")


def _mode_for_another_group(mode: int) -> int:
    """A change of group moves people between the group and the others, so both get only what both had."""
    common = (mode >> 3) & mode & 0o7
    return (mode & 0o700) | (common << 3) | common


def _acl_for_another_group(acl: bytes) -> bytes:
    """Narrows an access list as `_mode_for_another_group` does a mode.

    The new group also gets no more than any named group, since its members may have been restricted by such an entry.
    """
    entries = list(struct.iter_unpack(_ACL_ENTRY, acl[_ACL_HEADER_BYTES:]))
    for_others = 0o7
    for_group = 0o7
    for tag, rights, _ in entries:
        if tag in (_OWNING_GROUP, _MASK, _OTHERS):
            for_others &= rights
        if tag in (_OWNING_GROUP, _NAMED_GROUP, _OTHERS):
            for_group &= rights
    narrowed = {_OWNING_GROUP: for_group, _OTHERS: for_others}
    packed = [struct.pack(_ACL_ENTRY, tag, narrowed.get(tag, rights), who) for tag, rights, who in entries]
    return acl[:_ACL_HEADER_BYTES] + b"".join(packed)
