"""Handing a model, a calibration or a withdrawal to all running and future workers."""

import hashlib
from contextlib import closing

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.errors import InputError, SettingsError
from streamconf.monitor import Prediction, require_model_name
from streamconf_connectors.hosting import load_model
from streamconf_connectors.kafka.client import Partition, connect
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.shard import Control, Piece, Publication
from streamconf_connectors.service.topics import prepare_topics

MAX_WARM_START_ROWS = 500_000
_PIECE_BYTES = 2**17


def publish_model(config: Config, name: str, file: bytes, warm_start: list[Prediction]) -> None:
    """Add a challenger. Publishing the same name and file again changes nothing."""
    require_model_name(name)
    if name in config.service.models:
        raise SettingsError(f"the workers host a model {name!r} from a file: choose another name")
    load_model(file)
    _publish(config, Publication(_digest(name.encode() + b"\0" + file), name, warm_start), file)


def publish_warm_start(config: Config, warm_start: list[Prediction]) -> None:
    _publish(config, Publication(_digest(msgspec.json.encode(warm_start)), None, warm_start), b"")


def withdraw_model(config: Config, name: str) -> None:
    require_model_name(name)
    _send(config, [Control(withdraw=name)])


def _publish(config: Config, publication: Publication, file: bytes) -> None:
    if len(publication.warm_start) > MAX_WARM_START_ROWS:
        raise InputError(f"a calibration can have at most {MAX_WARM_START_ROWS:,} rows")
    whole = snapshots.pack("Publication", publication, {"file": np.frombuffer(file, np.uint8)})
    starts = range(0, len(whole), _PIECE_BYTES)
    pieces = (Piece(n, len(starts), whole[at : at + _PIECE_BYTES]) for n, at in enumerate(starts))
    _send(config, [Control(piece=piece) for piece in pieces])


def _send(config: Config, messages: list[Control]) -> None:
    """To every partition or to none. Of two jobs at once, the earlier is fenced and fails."""
    settings = config.service
    encoded = [(None, msgspec.json.encode(message)) for message in messages]
    with closing(connect(config.kafka)) as cluster:
        partitions = prepare_topics(cluster, settings)["control"].partitions
        with closing(cluster.writer(f"{settings.group_id}-publisher")) as writer:
            writer.begin()
            for number in range(partitions):
                writer.send(Partition(settings.topic("control"), number), encoded)
                writer.flush()
            writer.commit(settings.group_id, {})


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
