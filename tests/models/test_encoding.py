import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from homeroom.models.encoding import compress


@given(st.floats(allow_infinity=False), st.sampled_from([1e-9, 1.0, 1e9]))
def test_values_are_bent_by_arcsinh(value, scale):
    found = compress(np.array([[value]]), np.ones(1), np.array([scale]))
    np.testing.assert_allclose(found, 3 * np.arcsinh((np.clip(value, -1e100, 1e100) - 1) / scale / 3), atol=1e-14)
