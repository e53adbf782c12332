"""Fits word vectors whose sums come closest to the teacher's vectors of the titles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg

from amzn_match.hashing import hash_texts
from amzn_match.text.hash_table import MISSING
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.tokenizer import Tokenizer, token_table
from amzn_match.text.vocabulary import DISGUISE_MARK, Kind, Vocabulary
from amzn_match.training.teacher.lesson import Lesson
from amzn_match.training.teacher.sentence_model import SentenceModel

# These bound the teacher's work, whatever the catalogue's size.
_MAX_TITLES, _MAX_SHOP_WORDS, _MAX_GENERAL_WORDS, _MAX_LENDERS = 40_000, 50_000, 30_000, 16_000
_PRIOR_LENGTH, _RIDGE, _ITERATIONS = 0.6, 0.5, 12
# A general word borrows none of a shop word's rows at the first cosine, and all at the second.
_LENDING_COSINES = (0.45, 0.75)
_WORDS_AT_ONCE = 1024


def distill(
    teacher: SentenceModel,
    titles: Sequence[str],
    vocabulary: Vocabulary,
    trained_width: int,
    teacher_width: int,
    cache_folders: Sequence[Path],
) -> Lesson:
    normalizer, unigrams = Normalizer(vocabulary.rules), vocabulary.tokens[Kind.UNIGRAM]
    tokenizer = Tokenizer(
        token_table(vocabulary),
        vocabulary.settings,
        vocabulary.rules,
        vocabulary.known_rows,
        vocabulary.bins,
    )
    row_of = {word: row for row, word in enumerate(unigrams) if not word.startswith(DISGUISE_MARK)}
    shop_words = list(row_of)[:_MAX_SHOP_WORDS]
    own_words = normalizer.normalize(teacher.words()[:_MAX_GENERAL_WORDS])
    own_words = [word for word in dict.fromkeys(own_words) if word.isalpha() and len(word) > 1]
    general: list[str] = []
    for word in (word for word in own_words if word not in row_of):
        # A word of the log may have its row under a hash.
        if (row := tokenizer.row_of(word)) == MISSING:
            row = len(unigrams) + len(general)
            general.append(word)
        row_of[word] = row
    words = list(dict.fromkeys([*shop_words, *own_words]))

    # By hash, so that tomorrow's catalogue gives nearly the same sample, which the cache has.
    titles = [title for title in dict.fromkeys(titles) if title]
    titles = [titles[row] for row in np.argsort(hash_texts(titles))[:_MAX_TITLES]]
    vectors = teacher.encode_with_cache([*words, *titles], cache_folders)
    of_words, of_titles = (_centered(part) for part in np.split(vectors, [len(words)]))

    # Words count too, since a small catalogue's titles span too few directions.
    spread = of_titles.T @ of_titles + 100 * of_words.T @ of_words / len(words)
    basis = np.linalg.eigh(spread)[1][:, ::-1][:, :teacher_width]
    prior = np.zeros((len(unigrams) + len(general), teacher_width), np.float32)
    prior[[row_of[word] for word in words], : basis.shape[1]] = _PRIOR_LENGTH * of_words @ basis
    targets = np.pad(of_titles @ basis, [(0, 0), (0, teacher_width - basis.shape[1])])
    columns = _ridge(_bags(titles, normalizer, row_of, len(prior)), targets, prior)

    place_of = {word: place for place, word in enumerate(words)}
    lenders = [word for word in shop_words if word.isalpha()][:_MAX_LENDERS]
    loans = _loans(*(of_words[[place_of[word] for word in some]] for some in (general, lenders)))
    bags = tokenizer.within_words(normalizer.split(lenders))
    is_row = (bags.rows != MISSING).astype(np.float32)
    rows = sp.csr_array((is_row, bags.rows.clip(0), bags.offsets), (len(lenders), vocabulary.rows))
    return Lesson(general, columns, loans @ rows, trained_width)


def _centered(vectors: np.ndarray) -> np.ndarray:
    """What all of a teacher's vectors share would make any two texts alike."""
    return vectors - vectors.sum(axis=0) / max(len(vectors), 1)


def _bags(
    titles: Sequence[str], normalizer: Normalizer, row_of: dict[str, int], rows: int
) -> sp.csr_array:
    """[titles, rows]. A title of n words has 1 / sqrt(n) of each, which keeps a sum's length."""
    split = normalizer.split(titles)
    columns = np.array([row_of.get(word, MISSING) for word in split.spellings()], int)[split.ids]
    owners, has_row = split.text_of_each(), columns != MISSING
    weights = np.diff(split.offsets).astype(np.float32)[owners] ** -0.5
    return sp.csr_array(
        (weights[has_row], (owners[has_row], columns[has_row])), (len(titles), rows)
    )


def _ridge(bags: sp.csr_array, targets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Minimises |bags @ W - targets|^2 + _RIDGE |W - prior|^2, by conjugate gradients."""
    transposed, shape, size = bags.T.tocsr(), prior.shape, (prior.size, prior.size)
    diagonal = (transposed.power(2).sum(axis=1) + _RIDGE)[:, None]

    def normal(flat: np.ndarray) -> np.ndarray:
        return (transposed @ (bags @ flat.reshape(shape))).ravel() + _RIDGE * flat

    def jacobi(flat: np.ndarray) -> np.ndarray:
        return (flat.reshape(shape) / diagonal).ravel()

    change, _ = scipy.sparse.linalg.cg(
        scipy.sparse.linalg.LinearOperator(size, normal, dtype=np.float32),
        (transposed @ (targets - bags @ prior)).ravel(),
        maxiter=_ITERATIONS,
        M=scipy.sparse.linalg.LinearOperator(size, jacobi, dtype=np.float32),
    )
    return prior + change.reshape(shape)


def _loans(general: np.ndarray, lenders: np.ndarray) -> sp.csr_array:
    """[general words, lenders]: what each takes of the nearest, as `sofa` does of `couch`."""
    if not (len(general) and len(lenders)):
        return sp.csr_array((len(general), len(lenders)), dtype=np.float32)
    general, lenders = (
        v / np.linalg.norm(v, axis=1, keepdims=True).clip(1e-9) for v in (general, lenders)
    )
    starts = range(0, len(general), _WORDS_AT_ONCE)
    nearest = np.concatenate(
        [(general[at : at + _WORDS_AT_ONCE] @ lenders.T).argmax(1) for at in starts]
    )
    cosines = np.einsum("ij,ij->i", general, lenders[nearest])
    weights = np.interp(cosines, _LENDING_COSINES, (0, 1)).astype(np.float32)
    return sp.csr_array(
        (weights, nearest, np.arange(len(general) + 1)), (len(general), len(lenders))
    )
