"""Text as the model reads it: words, tokens, the vocabulary and the TFRecord layout."""
