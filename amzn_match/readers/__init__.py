"""Logs, catalogues and judgments, from the files that shops have to Arrow tables."""
