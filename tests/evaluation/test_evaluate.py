import json
import re

import numpy as np
import pytest
import pytrec_eval

from amzn_match import search
from amzn_match.errors import UserError
from amzn_match.stages.evaluate import evaluate
from amzn_match.stages.index import build_index

NAMES = {"Recall@100": "recall_100", "MAP": "map", "nDCG@10": "ndcg_cut_10", "MRR": "recip_rank"}


def write_run(folder, mode, path):
    flags = [f"--index_dir={folder}/index", f"--queries={folder}/data/queries.tsv", "--k=100"]
    search.run(search.Arguments([*flags, f"--mode={mode}", f"--run_file={path}"]))
    return path


@pytest.mark.parametrize(
    ("system", "mode"), [("BM25", "lexical"), ("Model", "semantic"), ("Hybrid", "hybrid")]
)
def test_the_report_equals_trec_eval_on_searchs_run(demo, tmp_path, system, mode):
    folder = demo[0]
    qrels = pytrec_eval.parse_qrel((folder / "data/qrels.txt").read_text().splitlines())
    run = pytrec_eval.parse_run(write_run(folder, mode, tmp_path / "run").read_text().splitlines())
    scores = pytrec_eval.RelevanceEvaluator(qrels, NAMES.values()).evaluate(run)
    reported = json.loads((folder / "metrics.json").read_text())["matching"][system]
    for ours, theirs in NAMES.items():
        expected = np.mean([scores.get(query, {}).get(theirs, 0) for query in qrels])
        assert reported[ours]["mean"] == pytest.approx(expected)


def test_a_live_run_is_one_more_column(demo, tmp_path):
    folder, run = demo[0], write_run(demo[0], "lexical", tmp_path / "run")
    files = (folder / "data/queries.tsv", folder / "data/qrels.txt")
    summary = evaluate(folder / "index", *files, tmp_path, live_run=run)
    assert summary["matching"]["Live"] == summary["matching"]["BM25"]
    assert "<th>Live</th>" in (tmp_path / "report.html").read_text()
    sizes = {name: part["queries"] for name, part in summary["slices"].items()}
    assert sizes["head"] + sizes["tail"] + sizes["unseen"] == summary["queries"]
    assert summary["slices"]["no BM25 result"]["matching"]["BM25"]["MRR"]["mean"] == 0


def test_the_page_is_self_contained_and_users_text_stays_text(demo, write_csv, tmp_path):
    rows = [("1", "Running Shoes <script>alert(1)</script>"), ("2", "Sofa")]
    build_index(
        demo[0] / "export", write_csv("c.csv", ("product_id", "title"), *rows), tmp_path / "i"
    )
    (tmp_path / "queries").write_text("q\tsneakers <img>\n")
    (tmp_path / "qrels").write_text("q 0 1 1\n")
    evaluate(tmp_path / "i", tmp_path / "queries", tmp_path / "qrels", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "&lt;img&gt;" in page
    assert not re.search("<script>alert|<img|https?://", page)


@pytest.mark.parametrize(
    ("qrels", "other_file", "message"),
    [
        ("other 0 00001 1", "notes.txt", "Check the query ids"),
        ("q 0 1 1", "notes.txt", "Check the product ids"),
        ("q 0 00001 1", "report.html", "would be overwritten"),
    ],
)
def test_mistakes_are_refused(demo, tmp_path, qrels, other_file, message):
    for name, content in {"queries": "q\tsofa", "qrels": qrels, other_file: "mine"}.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        evaluate(demo[0] / "index", tmp_path / "queries", tmp_path / "qrels", tmp_path)
    assert (tmp_path / other_file).read_text() == "mine"


def test_queries_that_were_trained_on_are_pointed_out(demo, write_csv, tmp_path, caplog):
    assert json.loads((demo[0] / "metrics.json").read_text())["trained_queries"] == 0
    rows = [("Couch!", "00001", 3), ("a sofa for my aunt", "00001", 3)]
    judged = write_csv("q.csv", ("query", "docid", "rating"), *rows)
    assert evaluate(demo[0] / "index", None, judged, tmp_path)["trained_queries"] == 1
    assert "trained on 1 of these 2 queries" in caplog.text
    assert "trained on 1 of these 2 queries" in (tmp_path / "report.html").read_text()
