from random import Random

import pytest

from pykueue.scheduling.cache.ranked_list import END, START, RankedList

FRS = [("a", "cpu"), ("b", "cpu")]


@pytest.mark.parametrize("seed", range(5))
def test_it_answers_as_a_plain_sorted_list_does(seed):
    random, ranked, plain, durations = Random(seed), RankedList(), {}, {}
    for _ in range(600):
        rank = (random.randrange(400),)
        if rank in plain:
            assert ranked.remove(rank) == plain.pop(rank)
        else:
            frs = random.sample(FRS, random.choice([0] + [1, 2] * 50))
            plain[rank] = tuple((fr, random.randrange(1000)) for fr in frs)
            durations[rank] = random.randrange(100) if seed % 2 else 0
            ranked.add(rank, plain[rank], durations[rank])
        start, stop = (random.choice([START, END, (random.randrange(400),), rank]) for _ in "ab")
        later = sorted(each for each in plain if each >= start)
        assert list(ranked.ranks(start)) == later
        assert ranked.first(start) == next(iter(later), None)
        assert ranked.count(start, stop) == sum(each < stop for each in later)

        room = {fr: random.randrange(60) for fr in FRS}

        def accepts(rank, fr, amount, duration, room=room):
            return amount <= room[fr] * (4 if duration < 20 else 1) - rank[0] // 20

        passing = (
            r for r in later if not plain[r] or any(accepts(r, *a, durations[r]) for a in plain[r])
        )
        assert ranked.find(accepts, start) == next(passing, None)
