"""JSON that is hashed or signed: the canonical form of RFC 8785."""

import hashlib
import json
from typing import Any

import rfc8785

from recon_assets.clock import instant


def canonical(content: Any) -> bytes:
    """Times are in UTC. A name that is not valid Unicode, such as a file's, gets `?` for that."""
    valid = json.dumps(content, ensure_ascii=False, default=instant).encode(errors="replace")
    return rfc8785.dumps(json.loads(valid))


def hash_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
