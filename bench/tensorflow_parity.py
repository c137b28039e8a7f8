"""Compares seeded random calls of the uniform operators with real TensorFlow."""

import argparse
import itertools
import sys
from collections.abc import Iterator

import numpy as np
import octavo
from tensorflow_peer import serve, tf, to_numpy, to_tensorflow
from uniform_cases import GENERATORS, Cases, Keywords


def _rescaled_bound(keywords: Keywords, side: str) -> float:
    def largest(name: str) -> float:
        return np.abs(np.float64(keywords[name])).max(initial=0)

    reach = largest(side) + largest(f"{side}_zero_points")
    return reach * largest(f"{side}_scales") / float(keywords["output_scales"].min(initial=np.inf))


def is_documented(name: str, keywords: Keywords) -> bool:
    """Whether the call may meet a difference that docs/operators.md lists."""
    if name == "UniformRequantize":
        return _rescaled_bound(keywords, "input") > 2**31 - 2**10
    if name == "UniformQuantizedAdd":
        return max(_rescaled_bound(keywords, side) for side in ("lhs", "rhs")) > 2**24
    if name == "UniformQuantizedConvolution":
        fills = keywords["padding"] != "VALID" or bool(keywords["lhs_dilation"])
        return fills and not -128 <= keywords["lhs_zero_points"] <= 127
    return False


def calls_of(name: str) -> Iterator[tuple[int, Keywords]]:
    for seed in itertools.count():
        if not is_documented(name, keywords := Cases(seed, portable=True).draw(name)):
            yield seed, keywords


def difference(client: octavo.Client, name: str, seed: int, keywords: Keywords) -> str | None:
    converted = to_tensorflow(keywords)
    expected = to_numpy(getattr(tf.raw_ops, name)(**converted))
    # Every other call sends TensorFlow's own tensors, types and serialized attributes.
    got = getattr(client.raw_ops, name)(**(converted if seed % 2 else keywords))
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{list(got.shape)} against {expected.dtype}{list(expected.shape)}"
    # A hybrid's two final float32 products may come in either order.
    close = np.isclose(got, expected, rtol=1e-6, atol=0) if "Hybrid" in name else got == expected
    if not close.all():
        return f"{got[~close][:4]} against {expected[~close][:4]}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500, help="for each of the nine operators")
    calls = parser.parse_args().calls
    total = 0
    with serve() as banner, octavo.Client(banner["gRPC"]) as client:
        print(f"TensorFlow {tf.__version__} on {banner['CPU']}")
        for name in GENERATORS:
            found = {
                seed: text
                for seed, keywords in itertools.islice(calls_of(name), calls)
                if (text := difference(client, name, seed, keywords))
            }
            print(f"{name}: {len(found)} of {calls} calls differ")
            for seed, text in list(found.items())[:5]:
                print(f"  seed {seed}: {text}")
            total += len(found)
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
