"""What the manager has been told, by its watches and by the answers to its requests."""

from collections import defaultdict

from tests.simulator import raw


class Seen:
    """The newest version of each object that the manager was shown."""

    def __init__(self, tables=()):
        self.tables = defaultdict(dict, tables)
        self._gone = set()

    def get(self, kind, key):
        return self.tables[kind].get(key)

    def all(self, kind):
        return self.tables[kind].values()

    def show(self, obj, gone=False):
        kind, key, uid = obj["kind"], raw.key(obj), raw.uid(obj)
        known = self.tables[kind].get(key)
        if gone:
            self._forget(kind, key, uid)
        elif uid not in self._gone and not (known and raw.version(known) >= raw.version(obj)):
            if known and raw.uid(known) != uid:
                self._gone.add(raw.uid(known))
            self.tables[kind][key] = obj

    def listed(self, kind, objects, version):
        uids = set(map(raw.uid, objects))
        for known in list(self.all(kind)):
            if raw.uid(known) not in uids and raw.version(known) <= version:
                self.show(known, gone=True)

    def answered(self, exchange, key):
        body, outcome = exchange.result.body, exchange.result.outcome.value
        if body and "items" in body:
            for obj in body["items"]:
                self.show(obj)
        elif body and body["kind"] != "Status":
            lingers = raw.finalizers(body) or body["metadata"].get("deletionGracePeriodSeconds")
            is_deleted = raw.deleting(body) or (exchange.call and exchange.call.verb == "delete")
            self.show(body, gone=is_deleted and not lingers)
        elif body or (outcome == "not found" and exchange.call is None):
            self._forget(exchange.kind, key, exchange.known_uid)

    def _forget(self, kind, key, uid):
        self._gone.add(uid)
        known = self.tables[kind].get(key)
        if known and raw.uid(known) == uid:
            del self.tables[kind][key]
