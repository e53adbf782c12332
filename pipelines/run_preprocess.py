"""Launches the Beam job from a checkout. It takes the flags of `amzn-match preprocess`."""

from amzn_match.preprocess import COMMAND

if __name__ == "__main__":
    COMMAND.main()
