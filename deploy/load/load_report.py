"""Turns the results of the load tests into Markdown."""

import itertools
from collections.abc import Iterator

from load_runs import Row, best_run
from tables import number, table

# Of the CPUs that ghz has.
BUSY = 0.85


def describe(run: Row) -> str:
    if run["pattern"] == "closed":
        return f"closed loop, {run['clients']} at once"
    if run["pattern"] == "fixed":
        return f"fixed, {run['offered']}/s"
    return f"ramp, {run['steps'][0]['offered']} to {run['steps'][-1]['offered']}/s"


def _buckets(run: Row) -> Iterator[tuple[str, Row, Row]]:
    """Each bucket's range in milliseconds, with the cumulative counts at its two ends."""
    zero = {"bound_ms": 0, "server": 0, "ghz": 0}
    for low, high in itertools.pairwise([zero, *run["histogram"]]):
        start, end = low["bound_ms"], high["bound_ms"]
        yield (f"{start:g} to {end:g}" if end else f"over {start:g}"), low, high


def server_percentile(run: Row, percent: int) -> str:
    """The bucket that it lies in, which is all that a histogram knows."""
    rank = run["histogram"][-1]["server"] * percent / 100
    return next(
        (name for name, low, high in _buckets(run) if low["server"] < rank <= high["server"]), ""
    )


def _peak(result: Row) -> Row:
    closed = (run for run in result["runs"] if run["pattern"] == "closed")
    return max(closed, key=lambda run: run["ok_per_second"])


def _cpu_ms(run: Row) -> float | str:
    return run["server_cpu_seconds"] / run["ok"] * 1e3 if run["ok"] else ""


def _server_use(run: Row, result: Row) -> float:
    return run["server_cpu_seconds"] / run["seconds"] / result["cores"]


def _limit(run: Row, result: Row) -> str:
    use = run["ghz_cpu"] / result["ghz_cores"]
    return " (ghz was the limit)" if use >= BUSY and use > _server_use(run, result) else ""


def _sizing_cells(result: Row) -> Row:
    peak, best, cores = _peak(result), best_run(result["runs"]), result["cores"]
    return {
        "Workload": result["workload"],
        "Peak OK/s per core": number(peak["ok_per_second"] / cores) + _limit(peak, result),
        "CPU ms per request, at the peak": _cpu_ms(peak),
        "Target p99, ms": f"{result['p99_ms']:g}",
        "Highest OK/s that meets it": best["ok_per_second"] if best else "none tried",
        "Per core": best["ok_per_second"] / cores if best else "",
        "CPU ms per request, at that rate": _cpu_ms(best) if best else "",
        "Most resident MB": max(run["resident_mb"] for run in result["runs"]),
    }


def _run_cells(run: Row, result: Row) -> Row:
    failures = [f"{count} {code}" for code, count in run["codes"].items() if code != "OK"]
    return {
        "Load": describe(run),
        "OK/s": run["ok_per_second"],
        "OK": run["ok"],
        "Failed": ", ".join(failures) or 0,
        **{f"ghz p{p}": run[f"p{p}_ms"] or "" for p in (50, 95, 99)},
        **{f"Server p{p}": server_percentile(run, p) for p in (50, 95, 99)},
        "Mean batch": run["mean_batch"],
        "CPU ms per request": _cpu_ms(run),
        "Server CPU": f"{_server_use(run, result):.0%}",
        "ghz CPU": f"{run['ghz_cpu'] / result['ghz_cores']:.0%}" + _limit(run, result),
    }


def _section(result: Row) -> Iterator[str]:
    yield f"## {result['workload']}"
    yield table(_run_cells(run, result) for run in result["runs"])
    yield "The steps of the ramp:"
    yield table(
        {
            "Offered/s": step["offered"],
            "OK/s": step["ok_per_second"],
            "ghz p99": step["p99_ms"] or "",
        }
        for step in result["runs"][-1]["steps"]
    )
    shown = best_run(result["runs"]) or _peak(result)
    yield f"The server's histogram, beside ghz's replies in the same buckets ({describe(shown)}):"
    yield table(
        {"ms": name, "Server": high["server"] - low["server"], "ghz": high["ghz"] - low["ghz"]}
        for name, low, high in _buckets(shown)
        if high["server"] > low["server"] or high["ghz"] > low["ghz"]
    )


def sizing_table(results: list[Row]) -> str:
    return table(map(_sizing_cells, results))


def render(results: list[Row], plot: str) -> str:
    first = results[0]
    ghz_cores = "the same" if first["shared"] else first["ghz_cores"]
    blocks = [
        "# Load test",
        f"{first['cpu']}. CPUs for the server: {first['cores']}; for ghz: {ghz_cores}.",
        sizing_table(results),
        "A fixed rate meets the target if 99% of the calls sent get an OK reply within it. Rates "
        "and ghz's percentiles count only OK replies. The server's histogram holds refusals too, "
        "and leaves out gRPC's own time and the network. Times are in milliseconds.",
        f"![p99 latency against OK replies per second]({plot})",
        *(block for result in results for block in _section(result)),
    ]
    return "\n\n".join(blocks) + "\n"
