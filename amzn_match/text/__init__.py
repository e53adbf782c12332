"""Text as a model reads it: the rules, the vocabulary, and their executor without TensorFlow."""
