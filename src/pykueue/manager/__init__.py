"""The shell that connects the engine to an API server."""
