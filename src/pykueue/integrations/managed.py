"""Which objects pykueue queues at all: the queue label, managed namespaces and default queues."""

from pykueue.api import names
from pykueue.api.kinds import LOCAL_QUEUE, NAMESPACE
from pykueue.api.objects import ensure
from pykueue.api.records.meta import Meta
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.integrations.contract import Lookup, Review


def in_managed_namespace(meta: Meta, lookup: Lookup, settings: Settings) -> bool:
    """Return whether the object's namespace exists and matches `managedJobsNamespaceSelector`.

    `lookup` is `view.get` in a reconciler and `review.lookup` in a webhook.
    """
    namespace = lookup(NAMESPACE, ("", meta.namespace))
    return namespace is not None and selects(settings.managed_namespaces, namespace.meta.labels)


def asks_to_be_queued(meta: Meta, settings: Settings) -> bool:
    """Return whether the object names a queue, or the Configuration queues those that name none."""
    return settings.manage_jobs_without_queue_name or bool(meta.labels.get(names.QUEUE_LABEL))


def is_managed(meta: Meta, lookup: Lookup, settings: Settings) -> bool:
    """Return whether the object asks to be queued and is in a managed namespace."""
    return asks_to_be_queued(meta, settings) and in_managed_namespace(meta, lookup, settings)


def is_paused(meta: Meta) -> bool:
    return meta.annotations.get(names.PAUSED_ANNOTATION) == "true"


def has_default_queue(review: Review) -> bool:
    """Return whether the namespace of the object under review has a LocalQueue named `default`."""
    # Most namespaces have none, and a read for each object there would slow the whole cluster.
    get: Lookup = review.view.get if review.view.is_loaded(LOCAL_QUEUE) else review.lookup
    key = review.obj["metadata"]["namespace"], names.DEFAULT_LOCAL_QUEUE
    return get(LOCAL_QUEUE, key) is not None


def apply_default_queue(review: Review, settings: Settings) -> None:
    """Label an object that names no queue for its namespace's `default` LocalQueue, if any.

    Callers must skip an object that a job has created: see `Ownership.has_parent`.
    """
    meta = Meta.parse(review.obj)
    if (
        not meta.labels.get(names.QUEUE_LABEL)
        and has_default_queue(review)
        and in_managed_namespace(meta, review.lookup, settings)
    ):
        ensure(review.obj, "metadata", "labels")[names.QUEUE_LABEL] = names.DEFAULT_LOCAL_QUEUE
