"""Every claimed operator against ONNX's node tests, through the real server.

A case gets the right answer, or the refusal that onnx_refusals.txt lists for it.
"""

import functools
from pathlib import Path

import pytest
from harness import Server
from onnx_cases import claimed_operators, refusal, write_repository
from onnx_layer_cases import layer_cases
from onnx_low_bit_cases import low_bit_cases
from onnx_microsoft_cases import microsoft_cases
from onnx_node_cases import at_older_opsets, backend_cases, in_float32

CLAIMED = claimed_operators()
BACKEND = {case.name: case for case in backend_cases()}
MICROSOFT = {case.name: case for case in microsoft_cases() if case.operators <= CLAIMED.keys()}
LAYERS = {case.name: case for case in [*layer_cases(), *low_bit_cases()]}
VARIANTS = {
    variant.name: variant
    for case in BACKEND.values()
    for variant in [*at_older_opsets(case), *in_float32(case)]
}
CASES = BACKEND | MICROSOFT | LAYERS | VARIANTS


def listed_refusals():
    """Each case that must be refused, with a part of the reason."""
    reasons, reason = {}, None
    for line in Path(__file__).with_name("onnx_refusals.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons[line.strip()] = reason
        elif line and not line.startswith("#"):
            reason = line
    return reasons


REFUSALS = listed_refusals()


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    repository = write_repository(tmp_path_factory.mktemp("operators"), list(CASES.values()))
    with Server(repository) as server:
        yield functools.cache(lambda name: refusal(server, CASES[name]))


def check(verdict, name):
    reason = verdict(name)
    if name not in REFUSALS:
        assert reason is None
    else:
        assert reason is not None, "it passes now: take it out of onnx_refusals.txt"
        assert REFUSALS[name] in reason


def test_listed_refusals_are_of_cases_that_exist():
    assert not REFUSALS.keys() - CASES.keys()


@pytest.mark.parametrize("name", BACKEND)
def test_backend_case(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("name", MICROSOFT)
def test_microsoft_case(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("name", LAYERS)
def test_layer_case(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("operator", sorted(CLAIMED))
def test_operator_passes_a_case(verdict, operator):
    assert any(verdict(name) is None for name, case in CASES.items() if operator in case.operators)
