"""Every setting, defined once with its help text. The commands turn these into flags."""

import codecs
import dataclasses
import re

from amzn_match.errors import UserError
from amzn_match.filters import parse_filters, parse_sort
from amzn_match.settings import Settings, setting

MODES = ("semantic", "lexical", "hybrid")
CALLER = "caller"
"""The arm of an online test whose ranking comes with the request."""


@dataclasses.dataclass(frozen=True)
class InputSettings(Settings):
    """How files are read. Each command takes these afresh, as each may read other files."""

    heading = "Reading files"

    encoding: str = setting("utf-8", "Encoding of the text files, such as cp1252 or utf-16.")
    quoted_cells: bool = setting(True, 'Whether " quotes a CSV or TSV cell, or is plain text.')
    backslash_escapes: bool = setting(
        False, 'Whether a CSV or TSV file writes a quote within a cell as \\", and not as "".'
    )
    catalog_layout: str = setting(
        "auto",
        "How the catalogue's columns are read. auto goes by their names.",
        ("auto", "plain", "merchant", "shopify", "woocommerce", "esci", "wands"),
    )
    log_layout: str = setting(
        "auto",
        "How the logs' columns are read. auto goes by their names.",
        ("auto", "plain", "ubi", "ga4", "quepid", "esci", "wands", "trec"),
    )
    time_unit: str = setting(
        "auto",
        "The unit of a timestamp that is a number. auto goes by its size.",
        ("auto", "spreadsheet_days", "seconds", "milliseconds", "microseconds", "nanoseconds"),
    )
    date_order: str = setting(
        "auto", "How to read a date such as 01/02/2024.", ("auto", "day_first", "month_first")
    )
    locale: str | None = setting(None, "Of ESCI's files, take only this locale: us, es or jp.")
    relevant_rating: float | None = setting(
        None, "Quepid: the lowest relevant rating. Default: the upper half of the ratings' scale."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise UserError(f"--encoding={self.encoding} is unknown. Try cp1252.") from None


@dataclasses.dataclass(frozen=True)
class DataSettings(Settings):
    heading = "Columns, events and sampling"

    holdout: float = setting(
        1 / 12,
        "Share kept for evaluation: the latest events, or whole queries if the log has no times.",
        below=1,
    )
    validation: float = setting(
        0.1,
        "Share of the rest on which stopping, fusion and the cut-off are fitted.",
        below=1,
    )
    positive_event: str = setting(
        "auto",
        "The weakest event that counts as a purchase. auto takes the strongest in the log.",
        ("auto", "purchase", "add_to_cart", "click"),
    )
    impressed_ratio: int = setting(6, "Impressed pairs sampled for each purchased pair.")
    random_ratio: int = setting(7, "Random pairs sampled for each purchased pair.")
    text_columns: tuple[str, ...] = setting(
        (),
        "Catalogue columns that are searched, after the title. Default: texts and categories.",
    )
    title_weight: int = setting(
        3,
        "How many times the model reads a title, for once of the other columns.",
        least=1,
        below=9,
    )
    filter_columns: tuple[str, ...] = setting(
        (),
        "Catalogue columns that a search can filter by. Default: all but texts, links, images and "
        "private ones, such as costs.",
    )
    column_kinds: tuple[str, ...] = setting(
        (), "Corrects what a catalogue column was taken for, such as ek=private,year=category."
    )
    catalog_columns: tuple[str, ...] = setting(
        (),
        "Your catalogue's own column names, such as product_id=sku,title=name.",
        keys=("product_id", "title", "parent_id"),
    )
    log_columns: tuple[str, ...] = setting(
        (),
        "Your log's own column names, such as query=term,product_id=sku,visitor_id=cookie.",
        keys=(
            *("query", "product_id", "event", "count", "timestamp"),
            *("visitor_id", "query_id", "order_id"),
            *("arm", "revenue", "results"),  # For `experiment`.
        ),
    )
    event_names: tuple[str, ...] = setting(
        (),
        "Your log's own event names, such as purchase=order,click=tap,click=view.",
        keys=("purchase", "add_to_cart", "click", "impression", "search", "browse", "ignore"),
    )
    default_event: str = setting(
        "none",
        "The event of every row, in a log that has no event column.",
        ("none", "click", "add_to_cart", "purchase"),
    )
    ubi_hits: bool | None = setting(
        None,
        "UBI: whether a query's hit list is its impressions. Default: yes, unless it holds "
        "Lucene's document numbers.",
    )
    attribution_days: float = setting(
        7, "How long after a search an event without a query id may be credited to it.", below=1e5
    )
    search_lists: str = setting(
        "search|suche|suchergebnis(se)?|recherche|ricerca|b[uú]squeda|buscar?|zoek(en)?|検索|搜索",
        "GA4: a regular expression for a word in the name of a search-result list, or a part of "
        "its page's path.",
    )
    max_lost_share: float = setting(0.5, "Stop if a larger share of the log's rows is unusable.")
    partitions: int | None = setting(
        None,
        "Parts that the log is counted in, and files written. Default: one for every two million "
        "events, and at least 8.",
        least=1,
        below=1 << 16,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            re.compile(self.search_lists)
        except re.error as error:
            raise UserError(f"--search_lists is not a regular expression: {error}.") from None


@dataclasses.dataclass(frozen=True)
class TokenSettings(Settings):
    heading = "Tokens"

    unigrams: int = setting(125_000, "Most words in the vocabulary. 0 turns the kind off.")
    ngrams: int = setting(0, "Most word n-grams in the vocabulary. 0 turns the kind off.")
    ngram_width: int = setting(2, "Most words in an n-gram.", least=2, below=6)
    trigrams: int = setting(64_000, "Most character trigrams. 0 turns the kind off.")
    crossing_trigrams: bool = setting(
        False, "Whether trigrams cross from word to word. In Chinese and Japanese they always do."
    )
    oov_bins: int | None = setting(
        None, "Rows that unknown tokens are hashed to. Default: as many as the vocabulary has."
    )
    length_percentile: float = setting(
        99, "Texts are cut at this percentile of their length in words.", least=1, below=100.001
    )
    min_length: int = setting(32, "The cut never falls below this many words.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.unigrams or self.ngrams or self.trigrams):
            raise UserError("One of --unigrams, --ngrams and --trigrams must be above 0.")


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    heading = "The model"

    embedding_dim: int | None = setting(
        None,
        "Width of the vectors. Default: 384, and 128 more with a teacher. Half of that above "
        "200,000 products.",
        least=1,
    )
    normalization: str = setting("none", "Applied in each tower after pooling.", ("none", "batch"))
    initializer: str = setting("normal", "The table's first values.", ("normal", "xavier"))


@dataclasses.dataclass(frozen=True)
class TrainSettings(Settings):
    heading = "Training"

    loss: str = setting(
        "softmax", "In-batch softmax, or the paper's weighted hinge.", ("softmax", "hinge")
    )
    optimizer: str = setting("adagrad", "Updates the touched rows only.", ("adagrad", "adam"))
    learning_rate: float | None = setting(None, "Default: 0.5 for adagrad, 0.001 for adam.")
    batch_size: int | None = setting(None, "Pairs a step. Default: from the data's size.", least=2)
    steps: int | None = setting(
        None, "Steps to train. Default: from the data's size and the validation score.", least=1
    )
    purchased_margin: float = setting(0.9, "Hinge: purchased pairs should score above this.")
    impressed_margin: float = setting(0.55, "Hinge: impressed pairs should score below this.")
    random_margin: float = setting(0.2, "Hinge: random pairs should score below this.")
    hinge_power: int = setting(2, "Hinge: 1 for L1, 2 for L2.", least=1, below=3)
    softmax_scale: float = setting(17, "Softmax: multiplies the cosines.")
    impressed_weight: float = setting(
        0.5, "Softmax: weight of an impressed pair as a weaker positive."
    )
    pseudo_queries: float = setting(
        1, "Softmax: multiplies the number of queries made up from the catalogue."
    )
    typo_rate: float = setting(
        0.2, "Softmax: share of those queries' words that are misspelt or inflected.", below=1
    )
    language: str = setting(
        "auto", "The Snowball stemmer of the lexical search, or none. auto goes by the titles."
    )
    teacher: str = setting(
        "auto",
        "The pretrained sentence model that the table learns from: a name on huggingface.co, a "
        "folder, or none. auto takes all-MiniLM-L6-v2 for English titles.",
    )


@dataclasses.dataclass(frozen=True)
class SeedSettings(Settings):
    """Apart from the others, since `train` may take another seed than `preprocess` did."""

    heading = "Randomness"

    seed: int = setting(0, "Seeds the sampling, the table and the batches.", below=2**31)


@dataclasses.dataclass(frozen=True)
class RunSettings(Settings):
    """Where and how training runs. A checkpoint resumes under any of these."""

    heading = "Devices and checkpoints"

    strategy: str = setting(
        "auto",
        "How the work is spread over devices.",
        ("auto", "model_parallel", "data_parallel"),
    )
    embedding_shards: int | None = setting(
        None, "Parts that the table's columns are split into. Default: one a core or GPU.", least=1
    )
    checkpoint_steps: int = setting(500, "Steps between checkpoints.", least=1)


@dataclasses.dataclass(frozen=True)
class PublishSettings(Settings):
    heading = "Publishing"

    force: bool = setting(False, "Publish an index although it fails a check.")
    keep_versions: int = setting(
        3, "How many indexes and exports are kept, the newest included.", least=1
    )


@dataclasses.dataclass(frozen=True)
class SearchSettings(Settings):
    mode: str = setting("hybrid", "What ranks the products.", MODES)
    k: int = setting(10, "Most results for a query.", least=1)
    cutoff: bool | None = setting(
        None, "Drop results below the score cut-off. Default: on, except in a TREC run."
    )
    precision: float | None = setting(
        None,
        "The precision that the cut-off is set to. Default: 0.95, or less in a small catalogue.",
        below=1,
    )
    filter: tuple[str, ...] = setting(
        (),
        "Such as brand=Acme,price<50, with = != < <= > or >=. One variant must meet them all, but "
        "only one of a name's several = values. May repeat.",
    )
    offset: int = setting(0, "How many results to skip, for later pages.")
    sort: str | None = setting(None, "Such as price:asc or price:desc. Default: the best first.")
    facets: tuple[str, ...] = setting((), "Fields to count the results by, such as brand,size.")
    multi_select: bool = setting(False, "Count each facet without the filters on its own field.")
    as_typed: bool = setting(False, "Neither respell the query, nor take a price out of it.")

    def __post_init__(self) -> None:
        filters, facets = ([v] if isinstance(v, str) else v for v in (self.filter, self.facets))
        names = (name.strip() for each in facets for name in each.split(","))
        object.__setattr__(self, "filter", tuple(filters))
        object.__setattr__(self, "facets", tuple(dict.fromkeys(filter(None, names))))
        super().__post_init__()
        parse_filters(self.filter)
        if self.sort:
            parse_sort(self.sort)


@dataclasses.dataclass(frozen=True)
class ServeSettings(Settings):
    host: str = setting(
        "127.0.0.1", "The address to listen on. Any other needs a token in AMZN_MATCH_TOKEN."
    )
    port: int = setting(8000, "The port to listen on. 0 takes a free one.", below=1 << 16)
    workers: int = setting(
        1,
        "Processes that answer requests, and share the index. Up to one a core.",
        least=1,
        below=257,
    )
    allow_origin: tuple[str, ...] = setting(
        (), "Sites whose pages may call the server, such as https://shop.example, or *."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        origins = tuple(origin.strip().rstrip("/").lower() for origin in self.allow_origin)
        object.__setattr__(self, "allow_origin", origins)
        if not all(re.fullmatch(r"\*|https?://[^/*\s]+", origin) for origin in origins):
            raise UserError("--allow_origin takes sites without a path, as https://shop.example.")


@dataclasses.dataclass(frozen=True)
class OnlineSettings(Settings):
    arms: tuple[str, ...] = setting(
        (),
        "An online test's two arms, the control first. To `serve`, each is a mode, another index's "
        "folder, or `caller`.",
    )
    interleave: bool = setting(False, "Mix the arms' rankings by team draft, for every visitor.")
    arm_share: float = setting(
        0.5, "The share of visitors who get the second arm.", least=0.001, below=1
    )
    test_name: str | None = setting(
        None, "A new name starts a new test, and splits the visitors anew. Default: from the arms."
    )
    metric: str = setting(
        "auto",
        "What decides. auto takes conversion in an A/B test with purchases, and else clicks.",
        ("auto", "click_through", "conversion", "revenue", "empty_results"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        names = set(self.arm_labels) - {""}
        if (self.arms or self.interleave) and not len(names) == len(self.arms) == 2:
            raise UserError("--arms takes two different names, such as lexical,hybrid.")

    @property
    def arm_labels(self) -> list[str]:
        """As answers and logs name them: a folder by its last two parts."""
        return ["/".join(arm.lower().strip("/").split("/")[-2:]) for arm in self.arms]


@dataclasses.dataclass(frozen=True)
class VectorSettings(Settings):
    engine: str = setting(
        "parquet", "What the files are for.", ("parquet", "pgvector", "opensearch", "elasticsearch")
    )
    name: str = setting("product_vectors", "The new table in PostgreSQL, or the documents' field.")
    upsert: bool = setting(
        False, "OpenSearch, Elasticsearch: also write titles, and create missing documents."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch("[a-z][a-z0-9_]{0,49}", self.name):
            raise UserError("--name takes up to 50 of a-z, 0-9 and _, and starts with a letter.")
