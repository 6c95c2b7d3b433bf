"""First come, first served on one pool, written without any of pykueue's code."""


def textbook_waits(jobs, capacity, may_pass):
    """Return the wait of each job. A job is (submitted, runs_for, size), and they come in order."""
    waits, ends, queue, arrived, now = {}, [], [], 0, 0
    while len(waits) < len(jobs):
        upcoming = [submitted for submitted, _, _ in jobs[arrived : arrived + 1]]
        now = min(upcoming + [end for end, _ in ends])
        ends = [(end, size) for end, size in ends if end > now]
        while arrived < len(jobs) and jobs[arrived][0] == now:
            queue.append(arrived)
            arrived += 1
        for index in list(queue):
            submitted, runs_for, size = jobs[index]
            if size + sum(used for _, used in ends) <= capacity:
                queue.remove(index)
                waits[index] = now - submitted
                ends.append((now + runs_for, size))
            elif not may_pass:
                break
    return [waits[index] for index in range(len(jobs))]
