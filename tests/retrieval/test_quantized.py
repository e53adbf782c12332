import numpy as np

from amzn_match.retrieval.stores.quantized import QuantizedVectors


def test_a_vector_keeps_its_length_and_nearly_its_direction():
    vectors = np.random.default_rng(0).normal(size=(50, 96)).astype(np.float32)
    vectors[0] = 0
    restored = QuantizedVectors.of([vectors[:7], vectors[7:]], *vectors.shape).take(slice(None))
    lengths = np.linalg.norm(vectors, axis=1)
    np.testing.assert_allclose(np.linalg.norm(restored, axis=1), lengths, rtol=1e-6)
    assert (np.linalg.norm(restored - vectors, axis=1) <= 0.02 * lengths).all()
