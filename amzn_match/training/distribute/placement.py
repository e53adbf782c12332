"""Which devices train, under which tf.distribute strategy, and which columns each one holds."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator

import pyarrow as pa
import tensorflow as tf

from amzn_match.config import RunSettings
from amzn_match.errors import UserError
from amzn_match.model.embedding import Shard, split_columns

_MIN_AUTOMATIC_SHARD_WIDTH = 32
_MAX_SILENCE_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class Placement:
    strategy: tf.distribute.Strategy
    shards: dict[int, list[Shard]]
    """The shards of each replica in this process, by the replica's number."""
    splits_batch: bool
    """Whether each replica has the whole table and a part of the batch, not the reverse."""
    worker: int = 0
    workers: int = 1

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def is_chief(self) -> bool:
        return self.worker == 0

    @property
    def fills_cores(self) -> bool:
        """Whether this process trains on the CPU, with a shard for each of its cores."""
        own = [shard for shards in self.shards.values() for shard in shards]
        return "CPU" in (own[0].device or "") and len(own) >= pa.cpu_count()

    def wait_for_workers(self) -> None:
        if self.workers > 1:
            self.strategy.reduce("sum", self.strategy.run(tf.ones, args=([],)), axis=None).numpy()


def make_strategy(settings: RunSettings) -> tf.distribute.Strategy:
    """Must run before any other TensorFlow op, after which devices cannot be added."""
    if _cluster_size() > 1:
        options = tf.distribute.experimental.CommunicationOptions(
            timeout_seconds=_MAX_SILENCE_SECONDS
        )
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    gpus = len(tf.config.list_physical_devices("GPU"))
    if gpus:
        devices = [f"/GPU:{n}" for n in range(min(gpus, settings.embedding_shards or gpus))]
    elif settings.strategy == "auto":
        devices = ["/CPU:0"]  # Its shards' ops run side by side, with nothing to copy.
    else:
        devices = _logical_cpus(settings.embedding_shards or pa.cpu_count())
    if len(devices) == 1:
        return tf.distribute.OneDeviceStrategy(devices[0])
    return _mirrored_strategy(tuple(devices))


@functools.cache
def _mirrored_strategy(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """One for the process, since a second would reuse the first one's collective keys."""
    return tf.distribute.MirroredStrategy(list(devices))


def reserve_devices(settings: RunSettings) -> None:
    """For a process that runs other stages before it trains."""
    if _cluster_size() > 1:
        raise UserError("With TF_CONFIG, run `train` on each worker, and the other stages once.")
    make_strategy(settings)


def place(strategy: tf.distribute.Strategy, settings: RunSettings, dimension: int) -> Placement:
    replicas, devices = strategy.num_replicas_in_sync, strategy.extended.worker_devices
    splits_batch = settings.strategy == "data_parallel" and replicas > 1
    owners = 1 if splits_batch else replicas
    count = 1 if splits_batch else settings.embedding_shards or owners
    if replicas == 1 and not settings.embedding_shards and "CPU" in devices[0]:
        count = max(min(pa.cpu_count(), dimension // _MIN_AUTOMATIC_SHARD_WIDTH), 1)
    if not owners <= count <= dimension:
        raise UserError(
            f"--embedding_shards must lie between the number of devices ({owners}) and "
            f"--embedding_dim ({dimension})."
        )
    columns = split_columns(dimension, count)
    first = _worker_number(strategy) * len(devices)
    shards = {}
    for replica, device in enumerate(devices, first):
        owner = replica % owners
        own = columns[count * owner // owners : count * (owner + 1) // owners]
        shards[replica] = [shard._replace(device=device) for shard in own]
    return Placement(
        strategy, shards, splits_batch, first // len(devices), replicas // len(devices)
    )


def _worker_number(strategy: tf.distribute.Strategy) -> int:
    resolver = strategy.cluster_resolver
    if resolver is None or resolver.task_type != "worker":
        return 0
    return int(resolver.task_id) + ("chief" in resolver.cluster_spec().jobs)


@contextlib.contextmanager
def explaining_lost_workers() -> Iterator[None]:
    errors = tf.errors
    try:
        yield
    except (
        errors.AbortedError,
        errors.CancelledError,
        errors.DeadlineExceededError,
        errors.UnavailableError,
    ):
        raise UserError(
            "Lost contact with another worker. Start all of them again, and they will resume."
        ) from None


def _cluster_size() -> int:
    try:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return sum(len(cluster.get(job, [])) for job in ("chief", "worker"))
    except ValueError, AttributeError, TypeError:
        raise UserError('TF_CONFIG must be a JSON object with "cluster" and "task".') from None


def _logical_cpus(count: int) -> list[str]:
    with contextlib.suppress(RuntimeError):  # Already running: it may have enough of them.
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0],
            [tf.config.LogicalDeviceConfiguration()] * count,
        )
    devices = [device.name for device in tf.config.list_logical_devices("CPU")]
    if len(devices) < count:
        raise UserError(
            f"TensorFlow has already started with {len(devices)} CPU devices, and {count} are "
            "needed. Train in a new process."
        )
    return devices[:count]
