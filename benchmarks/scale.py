"""A worker's state writes, memory and restore time, on a real broker. Needs Linux.

Usage: python benchmarks/scale.py [flat | size [PREDICTIONS]]
"""

import re
import sys
import time
import urllib.request

from traffic import Traffic, free_port, kafka_address, megabytes, process, wait

PORT = free_port()
OPTIONS = ("--metrics-port", PORT, "--session-timeout", "6s", "--max-waiting", 1_100_000)


def metric(name):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        text = direct.open(f"http://127.0.0.1:{PORT}/metrics").read().decode()
    except OSError:
        return 0
    return sum(map(float, re.findall(rf"^streamconf_{name}{{.*}} (\S+)$", text, re.MULTILINE)))


def feed(traffic, started, predictions):
    for _ in range(predictions // 100_000):
        traffic.send(100_000)
        wait(started, lambda: traffic.end("intervals") >= traffic.sent - 400_000)
    wait(started, lambda: time.sleep(0.3) or metric("predictions_total") == traffic.sent)


def writes_and_flatness(address):
    traffic = Traffic(address, keys=10_000, delay=10_000)
    with process(traffic.serve(*OPTIONS)) as started:
        for _ in range(10):
            feed(traffic, started, 1_000_000)
            events = 2 * traffic.sent - traffic.delay
            written = metric("state_written_bytes_total") / events
            print(
                f"10,000 keys, {events:,} events: {megabytes(started):,.0f} MB; "
                f"{written:.0f} bytes of state an event",
                flush=True,
            )


def size(address, predictions=8_000_000):
    traffic = Traffic(address, keys=100_000, delay=1_000_000)
    with process(traffic.serve(*OPTIONS)) as started:
        feed(traffic, started, predictions)
        assert metric("labels_total") == predictions - traffic.delay
        held = f"{metric('keys'):,.0f} keys, {metric('waiting_predictions'):,.0f} waiting"
        print(f"{held}: peak {megabytes(started, 'VmHWM'):,.0f} MB", flush=True)
    start = time.monotonic()
    with process(traffic.serve(*OPTIONS)) as started:
        wait(started, lambda: time.sleep(0.3) or metric("keys"))
        seconds, peak = time.monotonic() - start, megabytes(started, "VmHWM")
        print(f"After kill -9: serving again in {seconds:.0f} s, peak {peak:,.0f} MB")


if __name__ == "__main__":
    with kafka_address() as address:
        if "size" not in sys.argv:
            writes_and_flatness(address)
        if "flat" not in sys.argv:
            size(address, *map(int, sys.argv[2:]))
