"""TLS for Dask, in which the end of one connection does not break another.

Dask closes a connection without a TLS goodbye. OpenSSL answers with an alert, which cannot be sent, and Python leaves
that error in the thread's queue, where the next read of any other connection finds it (CPython issue 148594). So such
an end is taken as an ordinary one. Dask's messages carry their lengths, and one that is cut short is still an error.
"""

import ssl
from typing import Any

from distributed import Security


def allow_abrupt_ends(arguments: dict[str, Any]) -> dict[str, Any]:
    """Changes the context, if there is one, in Dask's arguments for connecting or listening."""
    if context := arguments.get("ssl_context"):
        context.options |= ssl.OP_IGNORE_UNEXPECTED_EOF
    return arguments


class ClusterSecurity(Security):
    """For the scheduler and the workers, which each make their own contexts from it."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return allow_abrupt_ends(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return allow_abrupt_ends(super().get_listen_args(role))
