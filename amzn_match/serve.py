"""The `serve` command."""

import contextlib
import threading
from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import ServeSettings
from amzn_match.server.listening import bind, read_token


def run(arguments: Arguments) -> None:
    """Serve search, embeddings and a page over HTTP, and follow changes of the index."""
    index_dir, settings = Path(arguments.path("index_dir")), arguments.settings(ServeSettings)
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    token, listener = read_token(settings.host), bind(settings.host, settings.port)
    import uvicorn

    from amzn_match.server.app import create_app
    from amzn_match.server.live_index import LiveIndex

    live = LiveIndex(index_dir.absolute())
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    app = create_app(live, token, own_names=[host, "127.0.0.1", "localhost"])
    # No access log: it would hold shoppers' queries.
    server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error"))
    listener.listen(server.config.backlog)
    address = f"http://{host}:{listener.getsockname()[1]}"
    print(f"Serving {len(live.current.products):,} products at {address}", flush=True)
    threading.Thread(target=live.watch, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
    live.stop()


COMMAND = Command("serve", run, required=("index_dir",), settings=(ServeSettings,))

if __name__ == "__main__":
    COMMAND.main()
