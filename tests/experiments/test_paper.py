import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import mannwhitneyu

from amzn_match.config import TokenSettings
from amzn_match.evaluation.metrics import Interval
from amzn_match.stages.preprocess import preprocess
from amzn_match.text.vocabulary import Kind, Vocabulary
from experiments.paper import row
from experiments.paper.tables import TABLES_FOLDER, Claim, Table
from experiments.processes import PAPER_FLAGS, run_module
from experiments.variants.inputs import (
    first_table,
    mark_attributes,
    read_word_vectors,
    train_word2vec,
)


@pytest.fixture(scope="module")
def marked_data(small_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    mark_attributes(str(small_shop[1]), folder / "catalog.parquet")
    tokens = TokenSettings(ngrams=300, oov_bins=0)
    preprocess([small_shop[0]], folder / "catalog.parquet", folder / "data", tokens=tokens)
    return folder / "data"


@pytest.mark.parametrize(
    "change",
    [f"--model={name}" for name in row.MODELS if name != "frozen"]
    + ["--pointwise=bce", "--pretrained"],
)
def test_every_variant_learns_to_score_purchases_above_random_products(
    marked_data, tmp_path, change
):
    budget = ["--embedding_dim=24", "--steps=120", "--batch_size=256", "--learning_rate=0.01"]
    budget += ["--steps=1000", "--learning_rate=0.003"] * ("arc_ii" in change)  # A slow starter.
    row.run_row([PAPER_FLAGS, *budget, f"--data_dir={marked_data}", change], tmp_path / "row.npz")
    result = np.load(tmp_path / "row.npz")
    assert mannwhitneyu(result["purchased"], result["random"], alternative="greater").pvalue < 0.001


def test_every_claim_names_rows_of_its_table_and_every_flag_exists():
    for table in map(Table.load, TABLES_FOLDER.glob("*.flags")):
        assert {name for c in table.claims for name in (c.first, c.second)} <= set(table.rows)
        for flags in table.rows.values():
            assert not row.parse([flag for flag in flags if flag != "--default_recipe"])[1].loose


@pytest.mark.parametrize(
    ("relation", "low", "high", "verdict"),
    [
        (">", 0.001, 0.1, "holds"),
        (">", -0.001, 0.1, "unclear"),
        (">", -0.1, -0.001, "does not hold"),
        (">=", -0.005, 0.3, "holds"),
        ("=", -0.005, 0.005, "holds"),
        ("=", 0.02, 0.05, "does not hold"),
    ],
)
def test_verdicts(relation, low, high, verdict):
    assert Claim("", "", relation, "", "").verdict(Interval(0, low, high)).strip("*") == verdict


@pytest.mark.parametrize("header", ["", "2 3\n"])
def test_glove_and_word2vec_files_fill_their_words_rows(tmp_path, header):
    (tmp_path / "vectors").write_text(f"{header}sofa 1 2 3\nother 4 5 6\n")
    vocabulary = Vocabulary({Kind.UNIGRAM: ["lamp", "sofa"]}, {}, TokenSettings(oov_bins=0))
    table = first_table(read_word_vectors(tmp_path / "vectors"), vocabulary)
    assert table[1].tolist() == [1, 2, 3]


def test_word2vec_puts_words_of_the_same_contexts_together():
    rng = np.random.default_rng(0)
    topics = [[f"{topic}_{word}" for word in range(20)] for topic in range(10)]
    titles = [" ".join(rng.choice(topic, 8)) for topic in topics * 1000]
    vectors = train_word2vec(pa.array(titles), 16)
    nearest = sorted(vectors, key=lambda word: np.linalg.norm(vectors[word] - vectors["0_0"]))
    assert set(nearest[:20]) == set(topics[0])


def test_one_command_runs_a_table_and_resumes(small_shop, tmp_path):
    (tmp_path / "budget").write_text("--steps=3\n--oov_bins=100\n--batch_size=64\n")
    lines = [
        "--plot=histograms",
        "--row=a |",
        "--row=b | --model=frozen",
        "--claim=x | a | > | b | MAP",
    ]
    (tmp_path / "mine.flags").write_text("\n".join(lines))
    arguments = [
        f"--logs={small_shop[0]}",
        f"--catalog={small_shop[1]}",
        f"--tables={tmp_path}/mine.flags",
        *(f"--{name}={tmp_path}/{name}" for name in ("budget", "work_dir", "results_dir")),
    ]
    assert "2 of 2 rows to run" in run_module("experiments.paper", *arguments).output
    assert "0 of 2 rows to run" in run_module("experiments.paper", *arguments).output
    assert "MAP: a against b" in (tmp_path / "results_dir/paper.md").read_text()
    assert (tmp_path / "results_dir/mine.png").exists()
