"""The certificates that the manager serves: made here and kept in a Secret, or read from files."""
