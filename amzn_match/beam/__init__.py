"""The Beam job: raw logs to TFRecords, held-out queries and the vocabulary."""
