"""Elastic jobs, which are resized without being stopped. `core/slices.py` has the terms.

A job's controller creates pods as soon as the job grows, long before there may be quota for them.
So every pod is born behind a scheduling gate, and `pods.py` lets it through when the current slice
has a free slot. The job's size then no longer decides what runs, and may differ from its slice's.
`resizing.py` closes that gap, and `webhooks.py` adds the gate.
"""
