"""`amzn-match NAME`: runs one of the commands."""

import importlib
import sys

from amzn_match.cli.command import HELP_FLAGS
from amzn_match.schema import RELEASE

NAMES = (
    *("fit", "demo", "search", "serve", "evaluate", "experiment", "update", "rollback", "vectors"),
    *("preprocess", "train", "export", "index", "migrate"),
)


def main() -> None:
    commands = {name: importlib.import_module(f"amzn_match.{name}").COMMAND for name in NAMES}
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in commands:
        commands[name].main(arguments)
    elif name == "--version":
        print(RELEASE)
    elif name in HELP_FLAGS:
        print("Usage: amzn-match COMMAND [flags]\n")
        print("\n".join(f"  {name:<12}{c.run.__doc__}" for name, c in commands.items()))
        print("\n`amzn-match COMMAND --help` lists a command's flags.")
    else:
        sys.exit(f"Error: There is no command {name!r}. Choose from {', '.join(NAMES)}.")


if __name__ == "__main__":
    main()
