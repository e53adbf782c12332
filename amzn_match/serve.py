"""The `serve` command."""

import os
import tempfile
from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import ServeSettings
from amzn_match.server.listening import bind, read_keys

_BACKLOG = 2048


def run(arguments: Arguments) -> None:
    """Serve search, embeddings and a page over HTTP, and follow the index and the rules."""
    index_dir, settings = Path(arguments.path("index_dir")), arguments.settings(ServeSettings)
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    keys = read_keys(settings.host)
    listeners = bind(settings.host, settings.port, settings.workers)
    with tempfile.TemporaryDirectory(prefix="amzn_match-") as private_dir:
        # Read as the client is imported. Through these files, any worker gives all workers' counts.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = private_dir
        from amzn_match.cli.workers import exit_on_signals, run_workers
        from amzn_match.server.access import Keys
        from amzn_match.server.app import create_app
        from amzn_match.server.live_index import LiveIndex

        exit_on_signals()
        live = LiveIndex(index_dir.absolute(), Path(private_dir), arguments.path("rules"))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        names = [host, "127.0.0.1", "localhost"]
        app = create_app(live, Keys(*keys), names, settings.allow_origin, Path(private_dir))
        for listener in listeners:
            listener.listen(_BACKLOG)
        address = f"http://{host}:{listeners[0].getsockname()[1]}"
        print(f"Serving {len(live.current.products):,} products at {address}", flush=True)
        run_workers(app, live, listeners)


COMMAND = Command(
    "serve", run, required=("index_dir",), optional=("rules",), settings=(ServeSettings,)
)

if __name__ == "__main__":
    COMMAND.main()
