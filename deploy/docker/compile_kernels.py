"""Fill numba's cache with each kernel that a worker calls, while the image is built."""

from streamconf import Label, Monitor, Prediction
from streamconf.monitor import ShardReport

# Two partitions, since a report from another has a kernel of its own.
first, second = (Monitor(partition=number, partitions=2) for number in range(2))
for output in second.process([Prediction("a", 1.0), Label("a", 2.0)]):
    if isinstance(output, ShardReport):
        first.receive(output)
