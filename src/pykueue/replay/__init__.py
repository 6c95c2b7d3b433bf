"""Replays a job log through the real engine in virtual time, for `pykueue simulate`.

A second model of scheduling would drift from the first, so the decisions are those of the manager's
own engine, as in `planning`. This package only plays the rest of the cluster: it submits the jobs,
ends them, and stops those that are evicted. A replay goes through these steps:

1. `log_file` reads the log, through `swf` or `csv_log`, into the records of `job_log`.
2. `setups` takes the queues, flavors and nodes from the files, before and after a change.
3. `replayer` runs the log on each setup. `submissions` makes each job's Workload, and turns away
   those that could not start even on an idle cluster.
4. `comparison` does step 3 for both setups, and leaves out the jobs that neither could start.
5. `figures` works out waits, slowdown and use, and `plot` draws them.

A job's run time stays in `replayer`. The engine gets a Workload with the job's requests, priority
and time limit, and learns the run time when that Workload goes away.

`made_up_log` generates a log, for those who have none and for the tests. The fault simulator in
`tests/simulator/` is another thing: it looks for bugs, and says nothing about waits.
"""
