#!/usr/bin/env bash
# Runs a command with what the tests marked `services` need: PostgreSQL with pgvector, OpenSearch
# with its k-NN plugin, InstantSearch, and Flink and SeaweedFS, which their tests start themselves.
# All listens on this machine alone, and goes at the end. $SERVICES_DIR keeps the downloads.
set -euo pipefail
scratch=$(mktemp -d)
programs=${SERVICES_DIR:-$scratch/programs}

# Neither server runs as root.
as_user=()
if [ "$(id -u)" = 0 ]; then as_user=(runuser -u nobody --); fi
in_scratch() { (cd "$scratch" && "${as_user[@]}" "$@"); }
stop() {
    in_scratch "$programs/bin/pg_ctl" stop -s -m immediate -D state/postgres || true
    kill -9 "$(cat "$scratch/state/opensearch.pid")" || true
    rm -rf "$scratch"
}
trap stop EXIT

export OPENSEARCH_JAVA_HOME="$programs/lib/jvm"
engine="$programs/libexec/opensearch"
"$(dirname "$0")/services/fetch.sh" "$programs"

state="$scratch/state"
mkdir -p "$state/logs" "$scratch/bin"
cp -r "$engine/config" "$state/"
sed -i "s#logs/#$state/logs/#; s#=data#=$state#" "$state/config/jvm.options"
chmod 755 "$scratch"
chown -R "$("${as_user[@]}" id -u)" "$state"
free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
port=$(free_port)
in_scratch env OPENSEARCH_PATH_CONF="$state/config" OPENSEARCH_JAVA_OPTS="-Xms1g -Xmx1g" \
    "$engine/bin/opensearch" --pidfile "$state/opensearch.pid" \
    -Ediscovery.type=single-node -Enetwork.host=127.0.0.1 -Ehttp.port="$port" \
    -Etransport.port="$(free_port)" -Epath.data="$state/opensearch" -Epath.logs="$state/logs" \
    -Ecluster.routing.allocation.disk.threshold_enabled=false >"$scratch/opensearch.log" 2>&1 &
in_scratch "$programs/bin/initdb" --auth=trust --username=tests --encoding=UTF8 --no-locale \
    state/postgres >/dev/null
in_scratch "$programs/bin/pg_ctl" start -s -D state/postgres -l state/logs/postgres.log \
    -o "-c listen_addresses= -k $state"
curl --silent --fail --noproxy '*' --retry 120 --retry-delay 1 --retry-all-errors --output /dev/null \
    "http://127.0.0.1:$port/_cluster/health?wait_for_status=yellow" ||
    { cat "$scratch/opensearch.log"; exit 1; }

ln -s "$programs/bin/psql" "$programs/bin/weed" "$scratch/bin/"
export PATH="$scratch/bin:$PATH"
export AMZN_MATCH_TEST_POSTGRES="host=$state user=tests dbname=postgres"
export AMZN_MATCH_TEST_OPENSEARCH="http://127.0.0.1:$port"
export AMZN_MATCH_TEST_FLINK_JAR="$programs/flink/flink-job-server.jar"
export AMZN_MATCH_TEST_JS="$programs/js"
"$@"
