"""The real engine on a copy of a cluster: snapshots, and what a change would do."""
