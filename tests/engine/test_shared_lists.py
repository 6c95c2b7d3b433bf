from urllib.parse import quote

from pykueue.api.kinds import POD
from pykueue.core.requests import Read
from pykueue.engine.shared_lists import SharedLists


def pods(selector, namespace="team"):
    return Read(POD, namespace, selector=selector)


def test_waiting_lists_by_one_label_become_one():
    lists = SharedLists()
    selectors = ["job=a", "job=b", "job in (b,c)"]
    assert [lists.start(pods(each), each) for each in selectors] == [True, False, False]
    assert lists.end(pods("job=a")) == (pods("job in (b,c)"), ["job=b", "job in (b,c)"])
    assert lists.end(pods("job=b")) is None
    assert lists.start(pods("job=a"), "again")


def test_lists_that_cannot_be_merged_do_not_wait_for_each_other():
    lists = SharedLists()
    reads = [pods("job=a"), pods("job=a", "other"), pods("set=a"), pods("job=a,set=b"), pods("")]
    reads.append(pods("job=-invalid"))
    assert all(lists.start(read, "first") for read in reads)
    for read in reads[3:]:
        assert not lists.start(read, "second")
        assert lists.end(read) == (read, ["second"])


def test_a_shared_selector_fits_into_a_url():
    lists, served = SharedLists(), [0]
    for index in range(1000):
        lists.start(pods(f"uid={index:036}"), index)
    while following := lists.end(pods("uid=any")):
        read, waiters = following
        assert len(quote(read.selector)) < 7000
        assert all(f"{index:036}" in read.selector for index in waiters)
        served += waiters
    assert served == list(range(1000))
