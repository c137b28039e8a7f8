"""The part that compares two Octavo binaries, for CPU time and for equal bytes."""

import functools
import itertools
from argparse import Namespace
from collections.abc import Iterator

import paired
import workloads
from caller import Caller, one_worker, serialize
from cases import SERVED_MODELS, Case, Row, load_case, relative_error
from traffic import infer

TURN_S = 0.08
TURNS = 10
SAMPLES = 8


def _samples(case: Case) -> list[bytes]:
    """Several inputs, where the model has them in one shape."""
    if ":" in case.name or case.name == "embedded":
        return [serialize(case.request)]
    return [serialize(request) for request in workloads.requests(case.name, SAMPLES)]


def _race(case: Case, callers: dict[str, Caller], clients: int, options: Namespace) -> Row:
    samples = _samples(case)
    checked = list(itertools.islice(itertools.cycle(samples), max(clients, len(samples))))
    before, after = (caller.outputs(checked, clients) for caller in callers.values())
    cost = callers["before"].cpu_seconds(checked, clients) / len(checked)
    count = max(clients, round(TURN_S * options.length / cost))
    requests = list(itertools.islice(itertools.cycle(samples), count))
    turns = {
        name: functools.partial(caller.cpu_seconds, requests, clients)
        for name, caller in callers.items()
    }
    # Slow turns are fewer, but no fewer than a quarter.
    share = max(1 / 4, min(1, TURN_S * options.length / (cost * count)))
    seconds = paired.take_turns(turns, round(2 * TURNS * options.rounds * share))
    return {
        "model": case.name,
        "clients": clients,
        "cpu_ms": {name: each / count * 1e3 for name, each in paired.medians(seconds).items()},
        "ratio": paired.ratio(seconds["before"], seconds["after"]),
        "equal": sum(a == b for a, b in zip(before, after, strict=True)),
        "compared": len(checked),
    }


def against_before(options: Namespace) -> Iterator[Row]:
    """Both serve on the same CPU. Different bytes are reported, and only a wrong answer fails."""
    for case in map(load_case, options.models or SERVED_MODELS):
        with one_worker(case.path, options.before) as before, one_worker(case.path) as after:
            old, new = (infer(caller.server, case.request) for caller in (before, after))
            case.check(new)
            for clients in options.batch:
                row = _race(case, {"before": before, "after": after}, clients, options)
                yield row | {"distance": relative_error(new, old)}
