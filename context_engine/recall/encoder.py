"""The embedding model: a vector for a text, and one for each of its words in context."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from context_engine.embedded.downloads import Model, ensure, is_cached
from context_engine.errors import AnnieError
from context_engine.language.en.vocabulary import CHATTER_EXAMPLES, TOPIC_EXAMPLES
from context_engine.language.en.words import Word, words
from context_engine.settings import EngineSettings

Floats = NDArray[np.float32]

# Meaning is read from the start of a message, and keywords from all of it.
MAX_CHARS = 2000
MAX_TOKENS = 256
MAX_WORDS = 100

_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SIZES_MB = {"Xenova/all-MiniLM-L6-v2": 24}
# The sign bits of a random unit vector keep this much of its direction.
_SIGN_FIDELITY = (2 / np.pi) ** 0.5
# Some models put every text in one corner of their space. For those, taking away the mean of a few
# unrelated texts brings unrelated words near a cosine of zero, where the thresholds expect them.
_NEUTRAL_TEXTS = (
    "The committee postponed its decision.",
    "Copper conducts heat.",
    "She laughed and shut the window.",
    "Prices rose by a third.",
    "Where does this road lead?",
    "Fold the paper twice.",
    "Those clouds look heavy.",
    "He denied the rumour.",
    "The file could not be opened.",
    "Moss grows on old stones.",
    "I suppose we could try.",
    "An empire fell in that century.",
)


def is_off(settings: EngineSettings) -> bool:
    return settings.embedding_model.lower() == "off"


def pending(settings: EngineSettings) -> list[tuple[str, int]]:
    """What search would still download, with its size in megabytes."""
    models = _hub_models(settings)
    if any(is_cached(model, settings.cache) for model in models):
        return []
    return [(model.repo, model.size_mb) for model in models[:1]]


def load(settings: EngineSettings, *, download: bool) -> "Encoder":
    """The configured model. Blocks, and raises `AnnieError` if it cannot be had."""
    folder = _folder(settings, download)
    try:
        return Encoder(folder)
    except Exception as error:  # ONNX Runtime and the tokenizer have no narrower base class.
        cause = str(error).partition("\n")[0]
        raise AnnieError(
            f"Cannot load the embedding model in {folder}: {cause}. ANNIE_EMBEDDING_MODEL takes "
            "a Hugging Face name, a folder with model.onnx and tokenizer.json, or off."
        ) from error


def _hub_models(settings: EngineSettings) -> list[Model]:
    """The ways in which the named repository may hold its model; none if a folder is named."""
    name = settings.embedding_model
    if not _HUB_NAME.fullmatch(name) or Path(name).is_dir():
        return []
    return [
        Model(f"{name}{suffix}", name, (graph, "tokenizer.json"), _SIZES_MB.get(name, 100))
        for suffix, graph in zip((" int8", ""), _GRAPHS, strict=False)
    ]


def _folder(settings: EngineSettings, download: bool) -> Path:
    models = _hub_models(settings)
    if not models:
        return Path(settings.embedding_model).expanduser()
    for model in models:
        if is_cached(model, settings.cache):
            return model.folder(settings.cache)
    if not download:
        raise AnnieError(f"{models[0].repo} is not downloaded yet; `annie ingest` fetches it.")
    try:
        return ensure(models[0], settings.cache)
    except AnnieError:
        return ensure(models[1], settings.cache)


class Encoder:
    """Any ONNX text encoder whose first output is a vector for each token. Safe across threads."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
        if graph is None:
            raise FileNotFoundError("it has no model.onnx")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

        # With one thread there is no pool to spin, and speech keeps the other cores.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        neutral = np.array([self._tokens(text)[0].mean(axis=0) for text in _NEUTRAL_TEXTS])
        crowded = np.linalg.norm(unit(neutral).mean(axis=0)) > 0.5
        self._centre = neutral.mean(axis=0) * crowded

        with graph.open("rb") as file:
            #: Named by content, so that a folder with a new model in it counts as a change.
            self.name = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        #: Padded with zeros, so that the sign bits fill whole 64-bit words.
        self.dimensions = -(-len(self._centre) // 64) * 64
        self._poles = np.array(
            [self._mean_word(each) for each in (CHATTER_EXAMPLES, TOPIC_EXAMPLES)]
        )

    def encode(self, text: str, wanted: Sequence[Word]) -> tuple[Floats, Floats]:
        """Unit vectors of the text and of the wanted words; zero for a word beyond reach."""
        tokens, offsets = self._tokens(text)
        spans = np.array([(0, len(text)), *((word.start, word.end) for word in wanted)])
        inside = (offsets[:, 1] > spans[:, :1]) & (offsets[:, 0] < spans[:, 1:])
        vectors = np.zeros((len(spans), self.dimensions), np.float32)
        vectors[:, : len(self._centre)] = product(inside, (tokens - self._centre).T)
        vectors = unit(vectors)
        return vectors[0], vectors[1:]

    def is_chatter(self, vectors: Floats) -> NDArray[np.bool_]:
        """Which of these words' vectors lie nearer to those of small talk than to topics."""
        chatter, topic = np.linalg.norm(vectors - self._poles[:, None], axis=2)
        return np.asarray((chatter < topic) & vectors.any(axis=1))

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to have a token to itself."""
        return len(self._tokenizer.encode(word, add_special_tokens=False)) == 1

    def signs(self, text: str) -> tuple[bytes, bytes]:
        """What is stored of a message: the sign bits of its vector, and of its words' vectors."""
        whole, each = self.encode(text, list(words(text))[:MAX_WORDS])
        return np.packbits(whole > 0).tobytes(), np.packbits(each[each.any(axis=1)] > 0).tobytes()

    def _mean_word(self, texts: Sequence[str]) -> Floats:
        vectors = np.concatenate([self.encode(text, list(words(text)))[1] for text in texts])
        return np.asarray(vectors.mean(axis=0), np.float32)

    def _tokens(self, text: str) -> tuple[Floats, NDArray[np.int64]]:
        encoding = self._tokenizer.encode(text)
        ids = np.array([encoding.ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: given.get(name, np.zeros_like(ids)) for name in self._inputs}
        vectors = self._session.run(None, feed)[0][0]
        if vectors.ndim != 2:
            raise ValueError("its first output is not a vector for each token")
        # A token that the model does not know means nothing, and would match every other such.
        known = [token not in ("[UNK]", "<unk>") for token in encoding.tokens]
        return vectors, np.array(encoding.offsets).reshape(-1, 2) * np.c_[known]


def unit(vectors: Floats) -> Floats:
    length: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-9), np.float32)


def product(left: NDArray[np.generic], right: NDArray[np.generic]) -> Floats:
    """Each row of one with each of the other. `@` would wake BLAS threads, which then spin."""
    result: Floats = np.einsum("ad,bd->ab", left.astype(np.float32), right.astype(np.float32))
    return result


def cosines(vectors: Floats, signs: NDArray[np.uint8]) -> Floats:
    """Estimates of the cosine between unit vectors and vectors stored as rows of sign bits."""
    agreement = 2 * product(vectors, np.unpackbits(signs, axis=1)) - vectors.sum(1, keepdims=True)
    return np.asarray(agreement / (vectors.shape[1] ** 0.5 * _SIGN_FIDELITY), np.float32)
