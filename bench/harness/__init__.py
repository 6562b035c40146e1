"""How it is measured: the timing loop, engines, worker processes, checks and tables.

These modules may import `workloads`, but not `suites`. They import a peer only inside a function,
so that a suite runs on a machine that has only its own peers.
"""
