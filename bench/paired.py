"""Compares contenders in short alternating turns, so that a machine's slow spells cancel out."""

import statistics
from collections.abc import Callable, Mapping, Sequence

import numpy as np

# The lower quartile, the median and the upper quartile.
Spread = list[float]


def take_turns(turns: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each contender's figure in each round. Every other round goes in the reverse order."""
    figures: dict[str, list[float]] = {name: [] for name in turns}
    for index in range(rounds):
        for name in list(turns)[:: -1 if index % 2 else 1]:
            figures[name].append(turns[name]())
    return figures


def medians(figures: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in figures.items()}


def spread(figures: Sequence[float]) -> Spread:
    return np.percentile(figures, [25, 50, 75]).tolist()


def ratio(above: Sequence[float], below: Sequence[float]) -> Spread:
    """Of the figures of each round, which were measured side by side."""
    return spread([a / b for a, b in zip(above, below, strict=True)])


def describe(figures: Spread, unit: str = "x", digits: int = 2) -> str:
    low, median, high = (f"{each:.{digits}f}" for each in figures)
    return f"{median}{unit} ({low} to {high})"
