"""Compares ranges on Spark. Executors send checkpoints back, so they need no ledger."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from operator import itemgetter

from recon_assets.compare.execution.checkpoints import (
    Checkpoint,
    Checkpoints,
    DeadLetter,
    Identity,
    ResumeState,
)
from recon_assets.compare.execution.sinks import Progress
from recon_assets.compare.execution.task import Share
from recon_assets.engines.protocol import KeyRange
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.stages import prepare
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError, missing_extra

_SAVED_AT_ONCE = 64


@dataclass
class _PortableCheckpoints:
    """A `Checkpoints` store that can be sent to an executor.

    On the driver, it passes planning through to the real store and remembers the ranges. On an
    executor, it supplies those ranges and collects the finished ones in memory.
    """

    identity: Identity | None = None
    resume_state: ResumeState = field(default_factory=ResumeState)
    saved: list[Checkpoint] = field(default_factory=list)
    driver_store: Checkpoints | None = None  # the real store, which only the driver has

    def resume(self, identity: Identity) -> ResumeState:
        if self.driver_store:
            self.identity, self.resume_state = identity, self.driver_store.resume(identity)
        return self.resume_state if identity == self.identity else ResumeState()

    def begin(self, identity: Identity, ranges: Sequence[KeyRange]) -> None:
        assert self.driver_store, "only the driver plans"
        self.driver_store.begin(identity, ranges)
        self.resume_state = ResumeState(ranges)

    def load(self, numbers: Sequence[int]) -> Sequence[Checkpoint]:
        return ()

    def save(self, finished: Iterable[Checkpoint]) -> None:
        self.saved += finished

    def dead_letter(self, letter: DeadLetter) -> None:
        """Do nothing, as the driver retries every range that the executors leave unfinished."""


def compare_on_spark(job: Job, progress: Progress, steps: int | None = None) -> None:
    """Compare the job's ranges on Spark, and save them in the job's checkpoints.

    The master and the other settings come from Spark's own configuration.
    """
    try:
        from py4j.protocol import Py4JError
        from pyspark import SparkConf, SparkContext, StorageLevel
        from pyspark.errors import PySparkException
    except ModuleNotFoundError:
        raise missing_extra("Spark", "spark") from None
    progress.stage("Planning key ranges")
    planning = {
        name: _PortableCheckpoints(driver_store=store) for name, store in job.checkpoints.items()
    }
    prepare(replace(job, checkpoints=planning))
    progress.stage("Comparing on Spark")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        settings = SparkConf().setAppName("recon").set("spark.ui.showConsoleProgress", "false")
        with SparkContext(conf=settings) as spark:
            limits = (side.load_limits.connections for side in (job.source, *job.targets.values()))
            count = min([steps or spark.defaultParallelism, *filter(None, limits)])
            task = _executor_job(
                job, {n: replace(c, driver_store=None) for n, c in planning.items()}, count
            )
            done = spark.parallelize(range(count), count).flatMap(
                lambda n: _compare_share(task, n, count)
            )
            done.persist(StorageLevel.DISK_ONLY).count()
            for name, own in groupby(done.toLocalIterator(), itemgetter(0)):
                finished = map(itemgetter(1), own)
                while some := list(islice(finished, _SAVED_AT_ONCE)):
                    job.checkpoints[name].save(some)
    except (Py4JError, PySparkException) as error:
        raise InconclusiveError(
            "spark_failed", f"Spark did not finish ({type(error).__name__}). Its own log says why."
        ) from None


def _executor_job(job: Job, stores: dict[str, _PortableCheckpoints], count: int) -> Job:
    """Return the job for one of `count` executors, with its share of the load limits."""

    def shared(side: Endpoint) -> Endpoint:
        most, rate = side.load_limits.connections, side.load_limits.rows_per_second
        load_limits = replace(
            side.load_limits,
            connections=most and most // count,
            rows_per_second=rate and rate / count,
        )
        return replace(side, load_limits=load_limits, folder=side.folder.resolve())

    targets = {name: shared(side) for name, side in job.targets.items()}
    outputs = job.outputs(next(iter(targets)))
    own = Job(
        shared(job.source), targets, job.rules, replace(job.tuning, jobs=1), checkpoints=stores
    )
    return replace(
        own, name=job.name, spec_hash=job.spec_hash, attempt=job.attempt, deferred_outputs=outputs
    )


def _compare_share(task: Job, part: int, parts: int) -> Iterator[tuple[str, Checkpoint]]:
    """Compare one share of the ranges on an executor, and yield its checkpoints by target."""
    with suppress(InputError):  # the driver either hits the same error or does the work
        prepare(task, Share(part, of=parts))
    for name, store in task.checkpoints.items():
        assert isinstance(store, _PortableCheckpoints)
        yield from ((name, checkpoint) for checkpoint in store.saved)
