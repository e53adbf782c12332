#!/usr/bin/env bash
# Downloads the programs of tests/services.sh into a folder, unless they are there.
# It needs micromamba, npm, curl, and Maven 3.10 with Java 25.
set -euo pipefail
programs=$1
opensearch=3.5.0
if [ -e "$programs/complete" ]; then exit; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mvn --quiet --batch-mode --file "$(dirname "$0")/pom.xml" -Doutput="$scratch/flink" \
    -Dmaven.artifact.threads=16 package &
flink=$!

micromamba create --quiet --yes --prefix "$programs" -c conda-forge \
    postgresql pgvector seaweedfs "opensearch=$opensearch"
engine="$programs/libexec/opensearch"
plugins=https://repo1.maven.org/maven2/org/opensearch/plugin
curl --silent --fail --output "$scratch/knn.zip" \
    "$plugins/opensearch-knn/$opensearch.0/opensearch-knn-$opensearch.0.zip"
mkdir -p "$engine/plugins"
OPENSEARCH_JAVA_HOME="$programs/lib/jvm" \
    "$engine/bin/opensearch-plugin" install --silent --batch "file://$scratch/knn.zip" 2>/dev/null
for package in algoliasearch@5 instantsearch.js@4; do
    mkdir -p "$programs/js/${package%@*}"
    archive=$(npm pack --silent --pack-destination "$scratch" "$package" | tail -1)
    tar -xzf "$scratch/$archive" --strip-components=1 -C "$programs/js/${package%@*}"
done

wait "$flink"
mv "$scratch/flink" "$programs/"
touch "$programs/complete"
