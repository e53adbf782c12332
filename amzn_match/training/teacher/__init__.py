"""A pretrained sentence model, distilled into more columns and rows of the table."""
