"""Chooses a training's teacher, and takes its lesson."""

import logging
from functools import partial
from pathlib import Path
from typing import NamedTuple

from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.errors import UserError
from amzn_match.model.towers import TwoTowerModel
from amzn_match.text.vocabulary import Kind, Vocabulary
from amzn_match.training.encoders import model_encoder
from amzn_match.training.input.data import TrainingData
from amzn_match.training.teacher.balance import balance
from amzn_match.training.teacher.distillation import distill
from amzn_match.training.teacher.lesson import Lesson
from amzn_match.training.teacher.sentence_model import SentenceModel
from amzn_match.training.teacher.source import DEFAULT_NAME, find_teacher
from amzn_match.training.validation import Judged

UNREACHABLE = "could not be downloaded"
# The teacher's quarter of a narrower vector would hold too little.
_MIN_WIDTH = 64
_log = logging.getLogger(__name__)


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


def teach(
    teacher: Choice,
    data: TrainingData,
    model: TwoTowerModel,
    width: int,
    judged: Judged | None,
    caches: list[Path],
) -> tuple[Lesson | None, str]:
    """The teacher's lesson, for vectors of this width at most, and a sentence about it."""
    lesson, sentence = None, f"No teacher, since {teacher.note}."
    if teacher.model:
        titles, widths = data.catalog["title"].to_pylist(), (width - width // 4, width // 4)
        lesson = distill(
            teacher.model,
            titles,
            data.vocabulary,
            min(widths[0], model.dimension),
            widths[1],
            caches,
        )
        lesson, share = balance(
            lesson, partial(model_encoder, data.vocabulary, model), data, judged
        )
        sentence = (
            f"The teacher {teacher.note} makes up {share:.0%} of a vector, and adds "
            f"{len(lesson.general_words):,} words."
        )
    _log.log(logging.WARNING if UNREACHABLE in sentence else logging.INFO, "%s", sentence)
    return lesson, sentence
