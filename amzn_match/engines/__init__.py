"""Product vectors in the files that other search engines load."""
