"""Every claimed operator against ONNX's node tests, through the real server.

A case may be refused by name, but never answered wrongly. `pytest -rs` lists the refusals.
"""

import functools
import re

import pytest
from harness import Server
from onnx_cases import claimed_operators, refusal, write_repository
from onnx_microsoft_cases import microsoft_cases
from onnx_node_cases import at_older_opsets, backend_cases, in_float32

CLAIMED = claimed_operators()
BACKEND = {case.name: case for case in backend_cases()}
MICROSOFT = {case.name: case for case in microsoft_cases() if case.operators <= CLAIMED.keys()}
VARIANTS = {
    variant.name: variant
    for case in BACKEND.values()
    for variant in [*at_older_opsets(case), *in_float32(case)]
}
CASES = BACKEND | MICROSOFT | VARIANTS
GENERAL_LIMITS = r"type \w+ is not supported|sequences, maps|of opset \d+ is not supported"


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    repository = write_repository(tmp_path_factory.mktemp("operators"), list(CASES.values()))
    with Server(repository) as server:
        yield functools.cache(lambda name: refusal(server, CASES[name]))


def check(verdict, name):
    """Skips a refused case, provided that the manual states a limit that could be the cause."""
    if (reason := verdict(name)) is not None:
        stated = any(CLAIMED[operator] for operator in CASES[name].operators)
        assert stated or re.search(GENERAL_LIMITS, reason), reason
        pytest.skip(reason)


@pytest.mark.parametrize("name", BACKEND)
def test_backend_case(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("name", MICROSOFT)
def test_microsoft_case(verdict, name):
    check(verdict, name)


@pytest.mark.parametrize("operator", sorted(CLAIMED))
def test_operator_passes_a_case(verdict, operator):
    assert any(verdict(name) is None for name, case in CASES.items() if operator in case.operators)
