"""The Beam job: named transforms over Arrow tables, which wire up `amzn_match.preprocessing`."""
