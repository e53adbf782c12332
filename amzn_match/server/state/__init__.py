"""What a server keeps in step with files: the index, the rules, earlier models and the events."""
