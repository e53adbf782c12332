import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.beam import attribution
from amzn_match.config import DataSettings
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import weights
from tests.beam.stories import VISITOR


@pytest.fixture
def job(write_csv, tmp_path, monkeypatch):
    """Preprocesses shuffled records. Gives the purchased and impressed pairs, and the audit."""
    monkeypatch.setattr(attribution, "EVENTS_PER_PARTITION", 4)
    products = [("100", "Dome tent"), ("200", "Wool socks"), ("300", "Peg")]
    catalog = write_csv("catalog.csv", ("product_id", "title"), *products)

    def run_job(records, name="log.jsonl", **settings):
        random.Random(0).shuffle(records := list(records))
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_struct_array(pa.array(records)), tmp_path / name)
        else:
            (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
        folder, data = tmp_path / "data", DataSettings(holdout=0, **settings)
        audit = preprocess([tmp_path / name], catalog, folder, data)
        assert not any(VISITOR.encode() in path.read_bytes() for path in folder.iterdir())
        return weights(folder, Label.PURCHASED), weights(folder, Label.IMPRESSED), audit["log"]

    return run_job


@pytest.fixture(scope="session")
def visitor_logs(small_shop, tmp_path_factory):
    """A glob of logs that need attribution, their catalogue, and their data in 3 partitions."""
    (log, catalog), folder = small_shop, tmp_path_factory.mktemp("visitors")
    header, *rows = csv.reader(log.read_text().splitlines())
    rows = [[*row, f"visitor {n // 40}", n // 10 if n % 3 else ""] for n, row in enumerate(rows)]
    for part in range(4):
        with open(folder / f"log-{part}.csv", "w", newline="") as file:
            csv.writer(file).writerows([[*header, "visitor_id", "query_id"], *rows[part::4]])
    preprocess([folder / "log-*.csv"], catalog, folder / "data", DataSettings(partitions=3))
    return folder / "log-*.csv", catalog, folder / "data"
