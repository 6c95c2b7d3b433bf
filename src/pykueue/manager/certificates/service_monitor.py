"""Tells the Prometheus Operator when the authority that our ServiceMonitor names has changed.

The operator skips a monitor whose Secret is still empty, and by default watches no Secret outside
Prometheus's own namespace. It does read the Secret again when the monitor's labels change. So the
monitor gets a label with a digest of the authority.
"""

import asyncio
import hashlib
from functools import partial
from pathlib import Path

from pykueue.api.objects import Obj, dig
from pykueue.manager.certificates.serving import CHECK_SECONDS
from pykueue.manager.kube.patcher import ObjectPatcher

AUTHORITY_LABEL = "pykueue/authority"


def with_authority_label(authority: str, monitor: Obj) -> Obj | None:
    """Return the merge patch that labels the monitor for this authority, or None if it is."""
    digest = hashlib.sha256(authority.encode()).hexdigest()[:16]
    if dig(monitor, "metadata", "labels", AUTHORITY_LABEL) == digest:
        return None
    return {"metadata": {"labels": {AUTHORITY_LABEL: digest}}}


async def follow_mounted_authority(monitor: ObjectPatcher, folder: Path) -> None:
    """Keep the label in step with a mounted `ca.crt`, such as the one that cert-manager issues."""
    while True:
        try:
            authority = (folder / "ca.crt").read_bytes().hex()
        except OSError:
            pass  # not every issuer gives one
        else:
            await monitor.ensure(authority, partial(with_authority_label, authority))
        await asyncio.sleep(CHECK_SECONDS)
