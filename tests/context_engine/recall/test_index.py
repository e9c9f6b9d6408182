"""The index as messages, models and other processes change under it."""

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from context_engine.recall import corpora, entries, index
from context_engine.recall.encoder import Encoder
from context_engine.settings import EngineSettings
from tests.fixtures.engine import append, message, query, stored, working
from tests.waiting import until

MODEL = EngineSettings.model_fields["embedding_model"].default


async def texts(engine, question, user="default"):
    """What the searcher finds, without reading any journal first."""
    return [hit.text for hit in await engine.searcher.search(user, question)]


def field(number, *parts):
    """A protocol buffer field that holds one number, or strings and other fields."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def write_model(folder, synonym, seed):
    """An ONNX model that looks each word up among 768-wide vectors. To it, a kayak is `synonym`."""
    vocabulary = {word: n for n, word in enumerate(["[UNK]", "kayak", "zork", "blurp"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.Lowercase(),
        pre_tokenizers.Whitespace(),
    )
    table = np.random.default_rng(seed).standard_normal((len(vocabulary), 768), np.float32)
    table[0], table[vocabulary[synonym]] = table[0] / 100, table[vocabulary["kayak"]]
    gather = field(1, field(1, "table"), field(1, "input_ids"), field(2, "out"), field(4, "Gather"))
    shape = b"".join(field(1, size) for size in table.shape)
    weights = field(5, shape, field(2, 1), field(8, "table"), field(9, table.tobytes()))
    ids = field(11, field(1, "input_ids"), field(2, field(1, field(1, 7))))
    out = field(12, field(1, "out"), field(2, field(1, field(1, 1))))
    graph = field(7, gather, field(2, "lookup"), weights, ids, out)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(field(1, 8) + graph + field(8, field(2, 13)))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


async def test_a_new_model_is_noticed_and_never_compared_with_the_old(open_engine, journal, home):
    said = ["We bought a kayak.", "The gutter is leaking.", "My kayak is red."]
    for n, text in enumerate(said):
        journal(f"s{n}", text)
    kayaks, widths = {said[0], said[2]}, "SELECT length(whole) * 8 FROM search_vectors"
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as first:
        await first.ingest()
        await first.derive()
        assert await query(first, widths) == [(384,)] * 3
        assert set(await texts(first, "kayak")) == kayaks

        # The second model takes the first one's folder and its width. Its "blurp" is the first
        # one's "kayak", so a stored vector that outlived the change would be found too early.
        for synonym, stranger in (("zork", "blurp"), ("blurp", "zork")):
            folder = write_model(home / "model", synonym, seed=0)
            async with open_engine(ANNIE_EMBEDDING_MODEL=folder) as engine:
                assert await texts(engine, synonym) == []
                assert set(await texts(engine, "kayak")) == kayaks
                assert await engine.searcher.embed(limit=1) == 1
                assert await query(engine, widths) == [(768,)]
                assert set(await texts(engine, "kayak")) == kayaks

                async def embedded(engine=engine):
                    return await query(engine, widths) == [(768,)] * 3

                async with working(engine):
                    await until(embedded)
                assert set(await texts(engine, synonym)) == kayaks
                assert await texts(engine, stranger) == []

        # A process with the old setting goes by keyword, and does not switch back.
        assert await first.searcher.embed() == 0
        assert set(await texts(first, "kayak")) == kayaks
        assert await query(first, widths) == [(768,)] * 3


async def test_a_model_that_cannot_load_is_named_and_keywords_still_work(
    open_engine, journal, home
):
    journal("s", "We bought a kayak.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=home / "absent") as engine:
        await engine.ingest()
        await engine.derive()
        assert await texts(engine, "kayak") == ["We bought a kayak."]
        assert "ANNIE_EMBEDDING_MODEL" in engine.searcher.problem
        async with engine.database.connection("default") as connection:
            assert await index.unembedded(connection, "default") == 1


async def test_another_engines_writes_revisions_and_erasures_are_noticed(open_engine, journal):
    path = journal("s", "We bought a kayak.", end=False)
    async with open_engine() as reader, open_engine() as writer:
        assert await texts(reader, "kayak") == []
        await writer.ingest()
        assert await texts(reader, "kayak") == ["We bought a kayak."]

        append(path, message("m2", "Her nickname is Pickle."))
        append(path, message("m1", "We bought a canoe.", rev=1))
        await writer.ingest()
        assert await texts(reader, "kayak") == []
        assert await texts(reader, "canoe") == ["We bought a canoe."]
        assert await texts(reader, "pickle") == ["Her nickname is Pickle."]

        await writer.forgetting.erase(await writer.forgetting.plan("default", matching="Pickle"))
        assert await texts(reader, "pickle") == await texts(reader, "pikle") == []
        assert await query(reader, "SELECT 1 FROM search_entries WHERE terms ~ 'pickl'") == []
        assert await texts(reader, "canoe") == ["We bought a canoe."]

        # Erased words leave memory even if their user never searches again.
        assert "default" in reader.searcher.corpora
        await writer.forgetting.erase(await writer.forgetting.plan("default", everything=True))
        await until(lambda: reader.searcher.corpora.bytes == 0)


async def test_a_forgotten_message_takes_its_vector_with_it(open_engine, journal):
    journal("s", "I have coeliac disease.", "The gutter is leaking.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await engine.ingest()
        await engine.derive()
        assert await texts(engine, "illness") == ["I have coeliac disease."]
        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="coeliac"))
        assert await query(engine, "SELECT count(*) FROM search_vectors") == [(1,)]
        assert await texts(engine, "illness") == []


async def test_these_days_is_no_topic(engine, journal):
    journal("s", "I work at Acme.")
    journal("t", "The ferry takes two days.")
    await engine.ingest()
    assert await texts(engine, "Where do I work these days?") == ["I work at Acme."]


async def test_reindex_rebuilds_a_damaged_index(open_engine, journal, home):
    journal("s", "We bought a kayak.", title="Boats")
    async with open_engine(ANNIE_EMBEDDING_MODEL=write_model(home / "model", "zork", 0)) as engine:
        await engine.ingest()
        await query(engine, "DELETE FROM search_entries")
        assert await texts(engine, "kayak") == []
        await engine.reindex("default")
        for question in ("kayak", "boats", "zork"):
            assert await texts(engine, question) == ["We bought a kayak."]


@pytest.mark.parametrize("model", ["off", "folder"])
async def test_an_index_of_many_pages_is_read_whole(open_engine, journal, home, monkeypatch, model):
    monkeypatch.setattr(corpora, "_PAGE", 7)
    journal("s", *(f"Kayak {n}." for n in range(30)))
    setting, word = (
        (write_model(home / model, "zork", 0), "zork") if model != "off" else (model, "kayak")
    )
    async with open_engine(ANNIE_EMBEDDING_MODEL=setting) as engine:
        await engine.ingest()
        await engine.derive()
        assert len(await engine.search("default", word, limit=100)) == 30


async def test_memory_is_bounded_however_many_users_search(engine, journal, monkeypatch):
    monkeypatch.setattr(corpora, "MAX_BYTES", 30_000)
    users, held = [f"u{n}" for n in range(12)], engine.searcher.corpora
    for user in users:
        journal("s", f"The kayak belongs to {user}.", user=user)
    await engine.ingest()
    for user in users * 2:
        for each in (user, "u0"):
            assert await texts(engine, "kayak", each) == [f"The kayak belongs to {each}."]
        assert 0 < held.bytes <= 30_000
    assert [user in held for user in ("u0", "u1", "u10", "u11")] == [True, False, True, True]


async def test_what_cannot_be_indexed_is_stored_holds_up_nothing_and_can_be_forgotten(
    open_engine, journal, home, monkeypatch
):
    def failing(read):
        return lambda *given: 1 / 0 if "Pickle" in str(given) else read(*given)

    monkeypatch.setattr(entries, "terms", failing(entries.terms))
    monkeypatch.setattr(Encoder, "signs", failing(Encoder.signs))
    journal("s", "My nickname is Pickle.", "We bought a kayak.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=write_model(home / "model", "zork", 0)) as engine:
        await engine.ingest()
        await engine.derive()
        assert len(await stored(engine, "s")) == 2
        assert await texts(engine, "zork") == ["We bought a kayak."]
        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="Pickle"))
        assert await stored(engine, "s") == ["We bought a kayak."]


async def test_the_largest_indexes_are_read_before_any_call(engine, journal):
    journal("s", "We bought a kayak.")
    await engine.ingest()
    await engine.warm()
    assert "default" in engine.searcher.corpora
