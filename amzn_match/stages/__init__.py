"""Each stage as a plain function from folders to a folder. The commands only call these."""
