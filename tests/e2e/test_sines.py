"""Sin and Cos, whose vector loop leaves large angles to the C library."""

import graphs
import numpy as np
import pytest


@pytest.mark.parametrize("cap", ["AVX2", "SSE41"])
@pytest.mark.parametrize("operator", ["Sin", "Cos"])
def test_sines_are_accurate_for_any_angle(serve, tmp_path, operator, cap):
    ports = [[graphs.tensor(name, graphs.FLOAT, ["n"])] for name in "xy"]
    graphs.publish(tmp_path, "wave", graphs.model([graphs.node(operator, ["x"], ["y"])], *ports))
    random = np.random.default_rng(0)
    x = (random.standard_normal(100_003) * 10 ** random.uniform(-3, 7, 100_003)).astype("f4")
    x[:3] = np.nan, np.inf, 3e38
    with np.errstate(invalid="ignore"):
        expected = getattr(np, operator.lower())(x.astype(np.float64))
    y = serve(tmp_path, env={"ONEDNN_MAX_CPU_ISA": cap}).infer("wave", {"x": x})["y"]
    np.testing.assert_allclose(y, expected, rtol=0, atol=2e-7)
