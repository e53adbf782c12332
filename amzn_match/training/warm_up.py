"""The requests that TensorFlow Serving replays before it takes traffic."""

from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

WARM_UP_FILE = "tf_serving_warmup_requests"
_INPUTS = {"encode_query": ["text"], "encode_product": ["text"], "score": ["query", "product"]}


def write_warm_up(path: Path) -> None:
    """The text is made up, so that no shopper's query is in an export."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in _INPUTS.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name in inputs:
                texts = tf.make_tensor_proto(["red shoes", "Café 1½ l"])
                log.predict_log.request.inputs[name].CopyFrom(texts)
            writer.write(log.SerializeToString(deterministic=True))
