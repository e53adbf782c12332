"""Reads a data folder for the tests."""

import tensorflow as tf


def read_records(folder):
    """With the protocol buffer's own parser, not the product's."""
    records = []
    for raw in tf.data.TFRecordDataset(sorted(map(str, folder.glob("train-*.tfrecord")))):
        features = tf.train.Example.FromString(raw.numpy()).features.feature
        values = {name: getattr(f, f.WhichOneof("kind")).value[0] for name, f in features.items()}
        records.append({k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()})
    return records


def weights(folder, label, column="weight"):
    return {
        (r["query"], r["product_id"]): r[column]
        for r in read_records(folder)
        if r["label"] == label
    }


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def without_paths(files):
    """The audit and the manifest name the logs, by their paths or their URLs."""
    return {name: b"" if name.endswith(".json") else content for name, content in files.items()}
