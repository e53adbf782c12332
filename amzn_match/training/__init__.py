"""From TFRecords to checkpoints and a SavedModel."""
