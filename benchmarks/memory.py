"""Bytes that a `Monitor` holds for each thing it keeps. Usage: python benchmarks/memory.py"""

import tracemalloc

import numpy as np

from streamconf import Monitor, Prediction
from streamconf.intervals.settings import DEFAULT_WINDOW

KEYS = 2_000
WAITING = 100_000


def footprint(batches, **settings):
    """Bytes allocated, with the spare room of arrays, which grow by half; and in a snapshot."""
    tracemalloc.start()
    monitor = Monitor(**settings)
    monitor.process([Prediction("first", 0.0, actual=0.0)])  # which sets up the model
    for batch in batches:
        monitor.process(batch)
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return np.array([allocated, len(monitor.snapshot())])


def print_row(name, sizes):
    print("| {} | {:,.0f} | {:,.0f} |".format(name, *sizes))


def measure(name, count, batches, **settings):
    print_row(name, (footprint(batches, **settings) - footprint([], **settings)) / count)


def labelled(rounds):
    for start in range(0, rounds * KEYS, KEYS):
        yield (Prediction(start + i, 0.0, f"key-{i}", actual=start % 7) for i in range(KEYS))


def main():
    footprint([])  # so that loading is not counted
    print("| Bytes for each | Allocated | In a snapshot |\n| --- | --- | --- |")
    print_row("Monitor with one model, whatever its keys", footprint([]))
    # With `max_waiting=1` no finished ids are kept, so only the keys count.
    measure("Key seen once", KEYS, labelled(1), max_waiting=1)
    measure("Key with a full window", KEYS, labelled(DEFAULT_WINDOW + 1), max_waiting=1)
    measure("Waiting prediction", WAITING, [(Prediction(i, 0.0) for i in range(WAITING))])
    measure("Finished id", WAITING, [(Prediction(i, 0.0, actual=1.0) for i in range(WAITING))])


if __name__ == "__main__":
    main()
