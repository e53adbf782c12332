"""Whether a training has a teacher, and which."""

from typing import NamedTuple

from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.errors import UserError
from amzn_match.text.vocabulary import Kind, Vocabulary
from amzn_match.training.teacher.sentence_model import SentenceModel
from amzn_match.training.teacher.source import DEFAULT_NAME, find_teacher

UNREACHABLE = "could not be downloaded"
# The teacher's quarter of a narrower vector would hold too little.
_MIN_WIDTH = 64


class Choice(NamedTuple):
    model: SentenceModel | None
    note: str
    """The teacher's name, or why there is none."""


def choose_teacher(
    settings: TrainSettings, model: ModelSettings, vocabulary: Vocabulary, language: str
) -> Choice:
    if settings.teacher == "none":
        return Choice(None, "--teacher=none was given")
    obstacles = {
        "--normalization=batch": model.normalization == "batch",
        "a vocabulary without unigrams": not vocabulary.tokens[Kind.UNIGRAM],
        f"an --embedding_dim below {_MIN_WIDTH}": (model.embedding_dim or _MIN_WIDTH) < _MIN_WIDTH,
    }
    obstacle = next((name for name, holds in obstacles.items() if holds), None)
    name = settings.teacher
    if name == "auto":
        if obstacle or settings.loss == "hinge":
            return Choice(None, f"it is off with {obstacle or '--loss=hinge'}")
        if language != "english":
            return Choice(None, "the default one knows only English")
        name = DEFAULT_NAME
    elif obstacle:
        raise UserError(f"A teacher does not work with {obstacle}. Pass --teacher=none.")
    if not (files := find_teacher(name)):
        return Choice(None, f"{name} {UNREACHABLE} from huggingface.co")
    return Choice(SentenceModel(files), name)
