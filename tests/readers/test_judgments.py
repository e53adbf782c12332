import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.judgments.graded import read_judged
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import weights

FILES = {
    "qrels.txt": "7 0 00123 1\n7 0 b%202 0\n",
    "queries.tsv": "7\tnull\n",
    "quepid.csv": "query,docid,rating\nnull,00123,3.0\nnull,b 2,1\nnull,NA,\n",
    "esci.csv": "query_id,query,product_id,esci_label\n7,null,00123,E\n7,null,b 2,substitute\n",
    "label.csv": "id\tquery_id\tproduct_id\tlabel\n0\t7\t00123\tExact\n1\t7\tb 2\tPartial\n",
    "query.csv": "query_id\tquery\tquery_class\n7\tnull\tTents\n",
}
CASES = [
    ("qrels.txt", "queries.tsv", [1, 0]),
    ("quepid.csv", None, [1.5, 0.5]),
    ("esci.csv", None, [1, 0.1]),
    ("label.csv", None, [1, 0.5]),
]


@pytest.fixture
def path(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    return lambda name: name and str(tmp_path / name)


@pytest.mark.parametrize(("name", "queries", "grades"), CASES)
def test_each_format_for_evaluation(path, name, queries, grades):
    texts, qrels = read_judged(path(name), path(queries), InputSettings())
    assert [(texts[key], qrels[key]) for key in qrels] == [
        ("null", dict(zip(["00123", "b%202"], grades, strict=True)))
    ]


@pytest.mark.parametrize(("name", "queries"), [case[:2] for case in CASES])
def test_each_format_for_training(path, tmp_path, write_csv, name, queries):
    catalog = write_csv("c.csv", ("product_id", "title"), ("00123", "x"), ("b 2", "y"), ("NA", "z"))
    data, folder = DataSettings(holdout=0), tmp_path / "data"
    preprocess([path(name)], catalog, folder, data, judged_queries=path(queries))
    assert weights(folder, Label.PURCHASED) == {("null", "00123"): 1}
    assert weights(folder, Label.IMPRESSED) == {("null", "b 2"): 1}


def test_esci_trains_on_its_training_split_and_is_scored_on_the_other(tmp_path, write_csv):
    rows = {"query_id": [1, 2], "query": ["seen", "unseen"], "split": ["train", "test"]}
    examples = str(tmp_path / "examples.parquet")
    pq.write_table(pa.table(rows | {"product_id": ["A"] * 2, "esci_label": ["E"] * 2}), examples)
    catalog = write_csv("c.csv", ("product_id", "product_title"), ("A", "Tent"))
    preprocess([examples], catalog, tmp_path / "data", DataSettings(holdout=0))
    assert list(weights(tmp_path / "data", Label.PURCHASED)) == [("seen", "A")]
    assert "another split" in (tmp_path / "data/audit.json").read_text()
    assert read_judged(examples, None, InputSettings())[0] == {"2": "unseen"}


def test_errors_name_the_row_or_the_missing_file(path, write_csv):
    with pytest.raises(UserError, match="as --queries"):
        read_judged(path("qrels.txt"), None, InputSettings())
    bad = write_csv("bad.csv", ("query", "docid", "rating"), ("a", "1", "2"), ("a", "2", "good"))
    with pytest.raises(UserError, match="bad.csv, row 3: 'good' is not a number"):
        read_judged(bad, None, InputSettings())


@pytest.mark.parametrize(
    ("ratings", "settings", "relevant"),
    [
        ([1, 2, 3, 4], {}, [3, 4]),
        ([2, 3], {}, [2, 3]),
        ([0, 1, 2], {}, [2]),
        ([0, 1], {}, [1]),
        ([1, 3, 4, 5], {}, [4, 5]),
        ([1, 5, 6, 9], {}, [6, 9]),
        ([1, 2, 3], {"relevant_rating": 3}, [3]),
    ],
)
def test_training_and_evaluation_agree_on_quepids_ratings(
    write_csv, tmp_path, ratings, settings, relevant
):
    log = write_csv("q.csv", ("query", "docid", "rating"), *(("tent", r, r) for r in ratings))
    catalog = write_csv("c.csv", ("product_id", "title"), *((r, "Tent") for r in ratings))
    inputs = InputSettings(**settings)
    preprocess([log], catalog, tmp_path / "data", DataSettings(holdout=0), inputs=inputs)
    assert sorted(int(p) for _, p in weights(tmp_path / "data", Label.PURCHASED)) == relevant
    (grades,) = read_judged(log, None, inputs)[1].values()
    assert [int(product) for product, grade in grades.items() if grade >= 1] == relevant
    assert list(grades.values()) == sorted(set(grades.values()))
