"""Models that score a query and a product together, so that nothing can be precomputed."""

import abc
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import pyarrow as pa
import tensorflow as tf
from keras import layers

from amzn_match.model.batch import Batch
from amzn_match.model.pooling import Bags
from amzn_match.model.text import as_tensor
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.schema import Tower
from amzn_match.text.vocabulary import Vocabulary
from experiments.variants.towers import Pooled, Variant, built, word_vectors

_WORDS = {Tower.QUERY: 8, Tower.PRODUCT: 24}
_FILTERS = 16


class Interaction(Variant, abc.ABC):
    @abc.abstractmethod
    def prepare(self, words: tf.Tensor, tower: Tower) -> tf.Tensor:
        """All that depends on one side alone, from its padded word vectors."""

    @abc.abstractmethod
    def grid(self, queries: tf.Tensor, products: tf.Tensor) -> tf.Tensor:
        """Query words by product words by channels. The last of `extras` scores it."""

    def embed_pairs(self, rows: Sequence[tf.Tensor], batch: Batch) -> Pooled:
        words, size = word_vectors(rows[0], batch.bags), batch.targets.labels.shape[0]
        sides = self._side(words[:size], Tower.QUERY), self._side(words[size:], Tower.PRODUCT)
        return [self._score(*sides)], []

    def score_all(
        self, tokenizer: Tokenizer, queries: pa.Array, products: pa.Array
    ) -> Iterator[np.ndarray]:
        def side(texts: pa.Array, tower: Tower) -> tf.Tensor:
            bags = Bags.of(tokenizer(tokenizer.words(as_tensor(texts), tower)))
            rows, bags = bags.on_distinct_rows()
            return self._side(word_vectors(self.embedding(rows)[0], bags), tower)

        score, catalog = tf.function(self._score), side(products, Tower.PRODUCT)
        for query in side(queries, Tower.QUERY):
            yield score(query[None], catalog).numpy()

    def _side(self, words: tf.RaggedTensor, tower: Tower) -> tf.Tensor:
        padded = words.to_tensor(shape=[None, _WORDS[tower], self.dimension])
        # Unit words, since Xavier rows are too small for the layers above to notice.
        return self.prepare(tf.math.l2_normalize(padded, axis=2), tower)

    def _score(self, queries: tf.Tensor, products: tf.Tensor) -> tf.Tensor:
        return self.extras[-1](self.grid(queries, products))[:, 0]


def _head(channels: int, *convolutions: keras.layers.Layer) -> keras.layers.Layer:
    stack = [*convolutions, layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(1, "tanh")]
    return built(keras.Sequential(stack), *_WORDS.values(), channels)


class MatchPyramid(Interaction):
    """Pang et al., 2016: convolutions over the matrix of word-to-word cosines."""

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        convolution = layers.Conv2D(_FILTERS // 2, 3, padding="same", activation="relu")
        return [_head(1, convolution, layers.MaxPooling2D((1, 8)))]

    def prepare(self, words: tf.Tensor, tower: Tower) -> tf.Tensor:
        return words

    def grid(self, queries: tf.Tensor, products: tf.Tensor) -> tf.Tensor:
        return tf.matmul(queries, products, transpose_b=True)[..., None]


class ArcII(Interaction):
    """Hu et al., 2014: a convolution over each pair of word windows, then 2D convolutions."""

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        windows = [
            built(layers.Conv1D(_FILTERS, 3, padding="same"), None, self.dimension) for _ in Tower
        ]
        convolution = layers.Conv2D(_FILTERS, 2, activation="relu")
        pools = layers.MaxPooling2D((2, 4)), layers.MaxPooling2D((1, 2))
        return [*windows, _head(_FILTERS, pools[0], convolution, pools[1])]

    def prepare(self, words: tf.Tensor, tower: Tower) -> tf.Tensor:
        return self.extras[tower](words)

    def grid(self, queries: tf.Tensor, products: tf.Tensor) -> tf.Tensor:
        # A convolution over two concatenated windows is the sum of one over each.
        return tf.nn.relu(queries[:, :, None] + products[:, None])
