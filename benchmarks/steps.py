"""Runs a command, and says where its CPU time went: python benchmarks/steps.py audit DATASET --out DIR

A plan runs in rounds, and no number of workers ends a round before its longest step has. So that step of every round
is what replicas cannot share.
"""

import heapq
import resource
import sys
import threading
import time
from collections import Counter
from contextlib import redirect_stdout, suppress

from hilum.cli.main import main
from hilum.engine.local import LocalSteps
from hilum.engine.steps import Task

WORKERS = 16
rounds = []
"""Each has its steps' names and CPU seconds."""


def starting_a_round(method):
    async def wrapped(*arguments):
        rounds.append([])
        return await method(*arguments)

    return wrapped


def timing(run):
    def wrapped(task, workspace):
        # A step that runs alone may start threads of its own.
        clock = time.process_time if threading.current_thread() is threading.main_thread() else time.thread_time
        start = clock()
        response = run(task, workspace)
        rounds[-1].append((f"{task.step.name} {getattr(task.request, 'check', '')}", clock() - start))
        return response

    return wrapped


def seconds_with(workers, steps):
    """Each step goes to the first worker that is free."""
    ends = [0.0] * workers
    for _, seconds in steps:
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)


def report(wall):
    total, unshared = Counter(), Counter()
    for steps in filter(None, rounds):
        for name, seconds in steps:
            total[name] += seconds
        name, seconds = max(steps, key=lambda step: step[1])
        unshared[name] += seconds
    for name, seconds in total.most_common():
        if seconds > total.total() / 500 or unshared[name] > 0.5:
            print(f"  {name:28}{seconds:8.1f} s, of which {unshared[name]:.1f} cannot be shared")
    own, children = (resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in (own, children))
    speed_up = total.total() / sum(seconds_with(WORKERS, steps) for steps in rounds)
    print(
        f"{wall:.0f} s, {cpu:.0f} CPU seconds, {(own.ru_maxrss + children.ru_maxrss) / 1024:.0f} MB; "
        f"{unshared.total() / total.total():.1%} cannot be shared, and {WORKERS} workers could be {speed_up:.1f} times as fast"
    )


if __name__ == "__main__":
    LocalSteps.run, LocalSteps.map = starting_a_round(LocalSteps.run), starting_a_round(LocalSteps.map)
    Task.run = timing(Task.run)
    began = time.perf_counter()
    with suppress(SystemExit), redirect_stdout(sys.stderr):
        main()
    report(time.perf_counter() - began)
