"""The model as one SavedModel that takes raw strings and needs nothing of this package."""

from functools import partial
from pathlib import Path

import tensorflow as tf

from amzn_match.model.pooling import Bags
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.model.towers import TwoTowerModel
from amzn_match.schema import Tower


def write_saved_model(model: TwoTowerModel, tokenizer: Tokenizer, folder: Path) -> None:
    def function(body: object, *names: str) -> tf.types.experimental.PolymorphicFunction:
        specs = [tf.TensorSpec([None], tf.string, name) for name in names]
        return tf.function(body, input_signature=specs, autograph=False)

    def embed(tower: Tower, normalized: tf.Tensor) -> tf.Tensor:
        return model.embed(Bags.of(tokenizer(tokenizer.words(normalized, tower))), tower)

    # Bare variables and tables: tracking the Keras model would break the session loader.
    root = tf.Module()
    root.weights = model.inference_variables()
    root.tables = tokenizer.tables
    root.normalize = function(tokenizer.normalize, "text")
    root.embed_queries = function(partial(embed, Tower.QUERY), "normalized")
    root.embed_products = function(partial(embed, Tower.PRODUCT), "normalized")

    def encode_query(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"embedding": root.embed_queries(root.normalize(text))}

    def encode_product(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"embedding": root.embed_products(root.normalize(text))}

    def score(query: tf.Tensor, product: tf.Tensor) -> dict[str, tf.Tensor]:
        products = encode_query(query)["embedding"] * encode_product(product)["embedding"]
        return {"score": tf.reduce_sum(products, axis=1)}

    signatures = {
        "encode_query": function(encode_query, "text"),
        "encode_product": function(encode_product, "text"),
        "score": function(score, "query", "product"),
    }
    tf.saved_model.save(root, str(folder), signatures)
