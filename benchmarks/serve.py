"""`streamconf serve` beside the same job in Quix Streams, and its latency. Needs Linux.

Usage: python benchmarks/serve.py [--predictions N] [--keys N] [--models N] [--quix-python PATH]
Quix Streams pins its own confluent-kafka, so it may have an environment of its own, with river.
"""

import argparse
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from streamconf.times import epoch_millis
from streamconf_connectors.kafka.client import Partition
from traffic import Traffic, cpu_seconds, kafka_address, process, wait

CLIENTS = ("kafka-python", "confluent")
LABEL_DELAY = 10_000


def throughput(traffic, command, output):
    """Messages a second and CPU for each, from the first commit to the last."""
    marks = []
    with process(command) as started:
        for count in (1, traffic.sent):
            wait(started, lambda count=count: traffic.end(output) >= count)
            marks.append(
                np.array([2 * traffic.end(output), time.monotonic(), cpu_seconds(started)])
            )
    messages, seconds, cpu = marks[1] - marks[0]
    return messages / seconds, 1e6 * cpu / messages


def latencies(address, options, client, rate, seconds=60):
    """Milliseconds from a prediction's timestamp until a consumer has its committed interval."""
    traffic = Traffic(address, options.keys, LABEL_DELAY, models=options.models)
    traffic.send(LABEL_DELAY, is_live=True)
    traffic.producer.flush()
    with process(traffic.serve("--client", client)) as started:
        wait(started, lambda: traffic.end("intervals") >= traffic.sent)
        intervals = Partition(f"{traffic.name}.intervals", 0)
        sender = threading.Thread(target=send_evenly, args=(traffic, rate / 2, seconds))
        found, sampled = 0, []
        with closing(traffic.cluster.reader({intervals: traffic.end("intervals")})) as reader:
            sender.start()
            while sender.is_alive() or found < traffic.sent - LABEL_DELAY:
                for messages in reader.poll(0.005).values():
                    found += len(messages.values)
                    sampled += [(value, time.time()) for value in messages.values[::25]]
    made = [epoch_millis(msgspec.json.decode(value)["time"]) for value, _ in sampled]
    return 1000 * np.array([seen for _, seen in sampled]) - made


def send_evenly(traffic, rate, seconds):
    start, first = time.monotonic(), traffic.sent
    while (elapsed := time.monotonic() - start) < seconds:
        traffic.send(int(rate * elapsed) - (traffic.sent - first), is_live=True)
        time.sleep(0.002)
    traffic.producer.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=1_000)
    parser.add_argument("--models", type=int, default=1)
    parser.add_argument("--quix-python", default=sys.executable)
    parser.add_argument("--only", choices=CLIENTS, help="no peer and no latency")
    options = parser.parse_args()
    with kafka_address() as address, tempfile.TemporaryDirectory() as state:
        traffic = Traffic(address, options.keys, LABEL_DELAY, models=options.models)
        traffic.send(options.predictions)
        results = {}
        for client in [options.only] if options.only else CLIENTS:
            command = traffic.serve("--client", client, run=f".{client}")
            results[client] = throughput(traffic, command, f"{client}.intervals")
        # One name that is not the default puts all fields through the general parser.
        command = traffic.serve("--client", client, "--time-field", "at", run=".own")
        results[f"{client}, own field names"] = throughput(traffic, command, "own.intervals")
        if not options.only:
            job = Path(__file__).with_name("quix_job.py")
            command = [options.quix_python, job, address, traffic.name, state]
            results["Quix Streams"] = throughput(traffic, command, "quix")
        print("| | Messages a second | µs of CPU a message | Ratio |\n| --- | --- | --- | --- |")
        base = results.get("Quix Streams", [np.nan])[0]
        for name, (rate, cpu) in results.items():
            print(f"| {name} | {rate:,.0f} | {cpu:.1f} | {rate / base:.1f} |", flush=True)
        for client in () if options.only else CLIENTS:
            rate = results[client][0] / 2
            median, worst = np.percentile(latencies(address, options, client, rate), [50, 99])
            print(f"{client} at {rate:,.0f} a second: median {median:.0f} ms, p99 {worst:.0f} ms")


if __name__ == "__main__":
    main()
