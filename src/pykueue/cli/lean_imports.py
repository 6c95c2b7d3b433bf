"""Keeps libraries from loading what the manager never uses, which would delay every start."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# structlog imports the first three if they are installed, and Kopf the others.
_UNUSED = ("rich", "colorama", "better_exceptions", "kubernetes", "kubernetes_asyncio", "pykube")
_CA_BUNDLE = "SSL_CERT_FILE"


@contextmanager
def lean_imports() -> Iterator[None]:
    """Make the imports in the block cheaper. Do nothing else in it.

    The unused packages look as if they were not installed. The system's CA bundle looks empty,
    since aiohttp would parse it twice for default TLS contexts, and our requests bring their own.
    And no garbage is collected, as imports make hardly any.
    """
    hidden = [name for name in _UNUSED if name not in sys.modules]
    bundle, was_collecting = os.environ.get(_CA_BUNDLE), gc.isenabled()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    os.environ[_CA_BUNDLE] = os.devnull
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if bundle is None:
            del os.environ[_CA_BUNDLE]
        else:
            os.environ[_CA_BUNDLE] = bundle
        if was_collecting:
            gc.freeze()  # Otherwise the next collection would go through all that was imported.
            gc.enable()
