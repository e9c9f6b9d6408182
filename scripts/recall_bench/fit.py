"""Checks the ranking's round weights against fitted ones, leaving one conversation out."""

import numpy as np

from context_engine.engine import Engine
from context_engine.recall.entries import Trait
from context_engine.recall.question import ParsedQuestion
from context_engine.recall.ranking import WEIGHTS, Ranking
from context_engine.recall.shortlist import CANDIDATES, REACH, Filter, Shortlist
from recall_bench.data import Conversation, asked_at

STEPS = 12


async def collect(engine: Engine, conversations: list[Conversation]) -> dict[str, np.ndarray]:
    """For each question and candidate: its features, its share of the evidence, and its length."""
    questions = [(n, each, q) for n, each in enumerate(conversations) for q in each.questions]
    shape = len(questions), CANDIDATES
    x, y, chars = np.zeros((*shape, len(WEIGHTS))), np.zeros(shape), np.zeros(shape)
    features = []

    def messages(found: Shortlist, ranking: Ranking, _: ParsedQuestion) -> np.ndarray:
        said = np.flatnonzero(~found.has(Trait.SAVED)[found.windows[:, REACH]])
        features.append([ranking.features[name][said] for name in WEIGHTS])
        return said

    for row, (_, each, question) in enumerate(questions):
        now = asked_at(each)
        asked = await engine.searcher.question(question.text, now)
        hits = await engine.searcher.find(each.user, asked, now, Filter(), messages, CANDIDATES)
        count = len(hits)
        x[row, :count] = np.transpose(features.pop())
        y[row, :count] = [(hit.id in question.evidence) / len(question.evidence) for hit in hits]
        chars[row, :count] = [len(hit.text) for hit in hits]
    return {"x": x, "y": y, "chars": chars, "group": np.array([n for n, _, _ in questions])}


def fit(x: np.ndarray, y: np.ndarray, chars: np.ndarray) -> np.ndarray:
    """Listwise softmax by damped Newton steps, for evidence per character rather than per turn."""
    weights, mass, flat = np.zeros(x.shape[2]), y.sum(1, keepdims=True), x.reshape(-1, x.shape[2])
    for _ in range(STEPS):
        odds = np.exp(x @ weights) * chars
        p = odds / np.maximum(odds.sum(1, keepdims=True), 1e-300)
        mean = np.einsum("qn,qnf->qf", p, x)
        gradient = (y - p * mass).ravel() @ flat - 0.05 * weights
        curvature = (flat * (p * mass).reshape(-1, 1)).T @ flat - (mean * mass).T @ mean
        step = np.linalg.solve(curvature + 0.05 * np.eye(len(weights)), gradient)
        weights += step / max(1, 2.5 * np.sqrt(step @ gradient / len(x)))
    return weights


def measure(scores: np.ndarray, y: np.ndarray, chars: np.ndarray) -> str:
    order = np.argsort(np.where(chars > 0, -scores, np.inf), axis=1)
    y, used = np.take_along_axis(y, order, 1), np.take_along_axis(chars, order, 1).cumsum(1)
    within, top = (y * (used <= 2000)).sum(1).mean(), y[:, :10].sum(1).mean()
    return f"{within:.1%} within 2,000 characters, {top:.1%} in the top 10"


async def report(engine: Engine, conversations: list[Conversation]) -> None:
    x, y, chars, group = (await collect(engine, conversations)).values()
    held_out, fits = np.zeros_like(y), []
    for left_out in np.unique(group):
        rest = group != left_out
        fits.append(fit(x[rest], y[rest], chars[rest]))
        held_out[~rest] = x[~rest] @ fits[-1]
    print("\n| Weight | In use | Fitted, over the folds |\n|---|---|---|")
    for name, fitted in zip(WEIGHTS, np.transpose(fits), strict=True):
        print(f"| {name} | {WEIGHTS[name]:g} | {fitted.min():.1f} to {fitted.max():.1f} |")
    print(f"\nWeights in use, before any cut: {measure(x @ list(WEIGHTS.values()), y, chars)}")
    print(f"Fitted without the conversation asked about: {measure(held_out, y, chars)}")
    print(f"Evidence among the candidates: {y.sum(1).mean():.1%}")
