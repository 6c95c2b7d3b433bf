"""The objects that pykueue reads and writes, and the rules that they obey."""
