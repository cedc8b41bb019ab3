"""Refuses options that cannot go together."""

from collections.abc import Mapping

from recon_assets.api import sides
from recon_assets.api.options import Options
from recon_assets.spec.options import Executor
from recon_assets.spec.request import Endpoint, Rules
from recon_assets.support.errors import InputError


def check_together(given: Options, rules: Rules, source: Endpoint, target: Endpoint) -> None:
    on_spark = given.executor == Executor.SPARK.value
    if given.incremental and on_spark:
        raise InputError("--incremental runs in one process. Drop --executor.")
    if given.fresh and not given.incremental:
        raise InputError("--fresh is for a run with --incremental.")
    if given.repair_out and target.location == sides.THROUGH_SQLALCHEMY:
        raise InputError("--repair-out needs the target as a URL, such as the engine's `url`.")
    elsewhere = {"--resume": given.resume, "--executor": on_spark}
    if (flag := first_given(elsewhere)) and any(map(sides.is_held, (source, target))):
        raise InputError(
            f"{flag} needs sides that another process can open, and a frame or a connection is "
            "not one. Give a URL or a path."
        )
    # Evidence is of root digests, a repair is of every break, and a break that settles is none.
    whole = {
        "--evidence": given.evidence,
        "--repair-out": given.repair_out,
        "--settle": given.settle,
    }
    with_state = elsewhere | {"--incremental": given.incremental}
    if rules.sample and (flag := first_given(whole | with_state)):
        raise InputError(
            f"{flag} needs every range, and --sample takes only some. Drop one of them."
        )
    if rules.fail_fast and (flag := first_given(whole)):
        raise InputError(
            f"{flag} needs every range, and --fail-fast can stop early. Drop one of them."
        )


def first_given(values: Mapping[str, object]) -> str | None:
    """Return the first of these flags that has a value."""
    return next((flag for flag, value in values.items() if value), None)
