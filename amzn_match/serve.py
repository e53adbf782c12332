"""The `serve` command."""

import os
import tempfile
from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import CALLER, MODES, OnlineSettings, ServeSettings
from amzn_match.errors import UserError
from amzn_match.server.listening import bind, read_keys

_BACKLOG = 2048


def run(arguments: Arguments) -> None:
    """Serve search, embeddings and a page over HTTP, and follow the index and the rules."""
    index_dir, settings = Path(arguments.path("index_dir")), arguments.settings(ServeSettings)
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    test, event_dir = arguments.settings(OnlineSettings), arguments.path("event_dir")
    folders = {arm: Path(arm).expanduser() for arm in test.arms if arm not in (*MODES, CALLER)}
    if missing := [arm for arm, folder in folders.items() if not folder.is_dir()]:
        raise UserError(f"The arm {missing[0]!r} is no folder, nor {', '.join(MODES)} or {CALLER}.")
    if test.arms and not event_dir:
        raise UserError("A test needs its events. Give --event_dir.")
    from amzn_match.server.state.private_folder import private_folder

    keys = read_keys(settings.host)
    listeners = bind(settings.host, settings.port, settings.workers)
    with private_folder() as private_dir:
        # Read as the client is imported. Through these files, any worker gives all workers' counts.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(private_dir)
        from amzn_match.cli.workers import exit_on_signals, run_workers
        from amzn_match.server.access import Keys
        from amzn_match.server.app import create_app
        from amzn_match.server.state.event_log import EventLog
        from amzn_match.server.state.live_index import LiveIndex
        from amzn_match.server.storefront import Storefront

        exit_on_signals()
        events = EventLog(Path(event_dir).absolute()) if event_dir else None

        def follow(folder: Path) -> LiveIndex:
            own_dir, rules = Path(tempfile.mkdtemp(dir=private_dir)), arguments.path("rules")
            return LiveIndex(folder.absolute(), own_dir, rules, index_dir.absolute())

        live = follow(index_dir)
        storefront = Storefront(live, events, test, {arm: follow(f) for arm, f in folders.items()})
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        names = [host, "127.0.0.1", "localhost"]
        app = create_app(storefront, Keys(*keys), names, settings.allow_origin, private_dir)
        for listener in listeners:
            listener.listen(_BACKLOG)
        address = f"http://{host}:{listeners[0].getsockname()[1]}"
        print(f"Serving {len(live.current.products):,} products at {address}", flush=True)
        run_workers(app, storefront, listeners)


COMMAND = Command(
    "serve",
    run,
    required=("index_dir",),
    optional=("rules", "event_dir", "arms", "interleave", "arm_share", "test_name"),
    settings=(ServeSettings,),
)

if __name__ == "__main__":
    COMMAND.main()
