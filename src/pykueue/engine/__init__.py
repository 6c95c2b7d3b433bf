"""The whole controller without I/O or a clock: events go in, requests come out."""
