"""A throw-away certificate authority, so that the servers can speak TLS."""

import os
from functools import cache

import trustme

from tests.servers.process import HOST


@cache
def authority():
    return trustme.CA()


def issue(folder):
    """Write `ca.pem`, and `server.pem` with the key and certificate for the loopback address."""
    ca, server = folder / "ca.pem", folder / "server.pem"
    authority().cert_pem.write_to_path(ca)
    authority().issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(server)
    server.chmod(0o600)
    os.chown(server, folder.stat().st_uid, folder.stat().st_gid)
    return ca, server
