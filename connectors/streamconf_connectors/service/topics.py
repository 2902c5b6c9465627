"""Checking the input topics, and making the others."""

import difflib
import time
from collections.abc import Mapping

from streamconf.errors import SettingsError
from streamconf_connectors.kafka.client import BrokerError, Cluster, Topic
from streamconf_connectors.service.config import TOPIC_ROLES, ServiceSettings

_INPUTS = ("predictions", "labels")
_CREATION_SECONDS = 15
_MOST_REPLICAS = 3
# The worker itself deletes the state that a snapshot has replaced.
_STATE_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_STATE_SEGMENTS = {"segment.bytes": str(2**27)}  # disk is freed a whole segment at a time


def prepare_topics(cluster: Cluster, settings: ServiceSettings) -> dict[str, Topic]:
    """Make what is missing, and return the shape of the topic in each role."""
    existing = cluster.topics()
    for name in (settings.topic(role) for role in _INPUTS):
        if name in existing:
            continue
        if not settings.create_inputs:
            others = ", ".join(difflib.get_close_matches(name, existing, 5, cutoff=0.4))
            raise SettingsError(
                f"there is no topic {name}: create it, or give --create-inputs PARTITIONS. "
                f"Topics with similar names: {others or 'none'}"
            )
        replicas = min(_MOST_REPLICAS, cluster.brokers())
        cluster.create_topic(name, Topic(settings.create_inputs, replicas), {})
    existing = _once_listed(cluster, [settings.topic(role) for role in _INPUTS])
    require_equal_partitions(existing, settings)
    for role in TOPIC_ROLES:
        if settings.topic(role) not in existing:
            config = _STATE_CONFIG | _STATE_SEGMENTS if role == "state" else {}
            shape = existing[settings.topic("predictions")]
            shape = shape._replace(partitions=1) if role == "model-sets" else shape
            cluster.create_topic(settings.topic(role), shape, config)
    existing = _once_listed(cluster, [settings.topic(role) for role in TOPIC_ROLES])
    state = settings.topic("state")
    config = cluster.topic_config(state)
    if wrong := [
        f"{name}={value}" for name, value in _STATE_CONFIG.items() if config[name] != value
    ]:
        raise SettingsError(f"Kafka would delete state from {state}: set {', '.join(wrong)} on it")
    control, partitions = settings.topic("control"), existing[state].partitions
    if existing[control].partitions != partitions:
        raise SettingsError(f"{control} must have {partitions} partitions, like the inputs")
    return {role: existing[settings.topic(role)] for role in TOPIC_ROLES}


def _once_listed(cluster: Cluster, names: list[str]) -> dict[str, Topic]:
    """Brokers learn of a new topic a moment after it is made."""
    deadline = time.monotonic() + _CREATION_SECONDS
    while missing := set(names) - set(existing := cluster.topics()):
        if time.monotonic() > deadline:
            raise BrokerError(f"Kafka does not list {', '.join(sorted(missing))}")
        time.sleep(0.1)
    return existing


def require_equal_partitions(existing: Mapping[str, Topic], settings: ServiceSettings) -> None:
    names = predictions, labels, state = [settings.topic(role) for role in (*_INPUTS, "state")]
    counts = {name: existing[name].partitions for name in names if name in existing}
    for name in (predictions, labels):
        if name not in counts:
            # A broker that has just started lists no topics, so this may pass.
            raise BrokerError(f"Kafka does not list the topic {name}")
    if counts.get(state, counts[predictions]) != counts[predictions]:
        raise SettingsError(
            f"{predictions} has {counts[predictions]} partitions, but the state in {state} was "
            f"made for {counts[state]}, so keys no longer lead to their calibration. "
            f"Give {labels} the same number. {how_to_start_anew(settings)}"
        )
    if counts[predictions] != counts[labels]:
        raise SettingsError(
            f"{predictions} has {counts[predictions]} partitions and {labels} has "
            f"{counts[labels]}: a label must reach its prediction's partition, so make them equal"
        )


def how_to_start_anew(settings: ServiceSettings) -> str:
    return (
        "To start anew from the earliest records, which answers them again, give new names for "
        f"--group (now {settings.group_id}), --state-topic (now {settings.topic('state')}) "
        "and --control-topic"
    )
