"""The rows of `pykueue top`."""
