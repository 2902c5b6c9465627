"""Side-by-side timing."""

import time


def best_times(contenders, rounds=5):
    """The least CPU time of each contender, taking turns so that noise hits all alike.

    A contender does its set-up, and returns the function to time.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, prepare in contenders.items():
            work = prepare()
            start = time.process_time()
            work()
            best[name] = min(best[name], time.process_time() - start)
    return best


def compare(job, events, ours, peer_name, peer):
    """Print microseconds an event for us and a peer, and the ratio."""
    times = best_times({"ours": ours, "peer": peer})
    ours_us, peer_us = (times[name] / events * 1e6 for name in ("ours", "peer"))
    print(f"| {job} | {ours_us:.3f} | {peer_name} | {peer_us:.3f} | {peer_us / ours_us:.1f} |")


def print_header():
    print("| Job | µs an event | Peer | µs an event | Ratio |\n| --- | --- | --- | --- | --- |")
