"""What was forgotten is in no table of a real dump and in no file, and stays out."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from context_engine.errors import AnnieError, NotFoundError, SettingError
from context_engine.ingest import keeper
from context_engine.language.forgetting import forget_request
from context_engine.memory.backup import dump_daily
from context_engine.memory.records import Draft, Origin
from context_engine.store import dumps
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import (
    START,
    append,
    header,
    line,
    message,
    query,
    session_bytes,
    stored,
    working,
)
from tests.fixtures.forgetting import whereabouts
from tests.waiting import until
from transcripts.ledger import Ledger
from transcripts.records import Message, Session, Summary
from transcripts.writer import JournalWriter

USER = "default"
LATER = START + timedelta(days=1)
#: As the search index has it, which is also how every other spelling begins.
STEM = "pickl"


async def forget(engine, user=USER, **target):
    return await engine.forgetting.erase(await engine.forgetting.plan(user, **target))


async def write_note(engine, text, session="first", path="/memories/names.md"):
    call = engine.memory.for_call(USER, session)
    await call.open()
    await call.notes({"command": "create", "path": path, "file_text": text})
    return call


async def notes(engine):
    return [note.text for note in await engine.memory.notes.files(USER)]


async def memories(engine):
    return {memory.text for memory in await engine.memory.memories(USER, all=True)}


async def spread_the_nickname(engine, journal):
    """Put it in every kind of place, beside words that have to stay."""
    said = ["My nickname is Pickle.", ("assistant", "Hello, PICKLE!"), "I keep bees on the roof."]
    first = journal("first", *said, title="Pickle's day", end=False)
    await write_note(engine, "Nickname: Pickle\nLikes jasmine tea\n")
    call = await write_note(engine, "Nickname: Pickle\nLikes jasmine tea\nHas a red bicycle\n")
    sealed = call.seal({"file_text": "Pickle"})
    append(
        first,
        message("m4", "Pickle is on the label.")
        + message("m4", "It is on the label.", rev=1)
        + line(type="tool", id="t1", at=START, name="memory", input=sealed)
        + line(type="tool", id="t2", at=START, name="web", output=json.dumps({"q": "Pickle"}))
        + line(type="trace", id="r1", at=START, reply="m2", errors=["No voice for Pickle"])
        + line(type="doodle", text="Pickle")
        + b'{"type":"message","id":"m9","text":"Pickle was cut o\n'
        + line(type="end", at=START + timedelta(minutes=1)),
    )
    asked = ["What do people call me?", ("assistant", "They call you Pickle."), "I row on Sundays."]
    later = journal("later", *asked, at=LATER, end=False)
    use = {"kind": "message", "id": "first/m1", "how": "recall", "score": 0.9}
    append(
        later,
        line(type="trace", id="r1", at=LATER, reply="m2", uses=[use])
        + line(type="summary", id="s1", at=LATER, text="Named after a brined gherkin.")
        + line(type="end", at=LATER + timedelta(minutes=1)),
    )
    await engine.ingest(USER)
    drafts = [
        Draft("Goes by a gherkin's name.", sources=[("first", "m1")]),
        Draft("Signs letters as Pickle."),
        Draft("Keeps bees.", sources=[("first", "m3")]),
    ]
    await engine.memory.add_all(USER, drafts, Origin("cli"))
    await engine.derive(USER)
    await dump_daily(engine.settings, engine.database)
    return first, later


async def test_a_nickname_goes_from_everywhere_and_nothing_brings_it_back(
    engine, open_engine, journal, home, tmp_path
):
    first, later = await spread_the_nickname(engine, journal)
    before = await whereabouts(engine, STEM)
    tables = "sessions messages records rejects summaries search_entries memories notes"
    assert before >= {*tables.split(), "transcripts/default/first.jsonl"}
    assert any(place.startswith("dumps/") for place in before)
    shutil.copytree(first.parent, copy := tmp_path / "copy")
    shutil.copy(next(home.glob("dumps/default/*.json")), copy / "memory.json")
    size = first.stat().st_size

    async def check(engine):
        await engine.ingest()
        await engine.derive()
        assert await whereabouts(engine, STEM, "gherkin") == set()
        assert await engine.search(USER, "Pickle") == []
        briefing = (await engine.briefing(USER)).text
        assert "bees" in briefing
        assert "pickle" not in briefing.lower()
        assert await stored(engine, "first") == ["I keep bees on the roof."]
        assert await stored(engine, "later") == ["What do people call me?", "I row on Sundays."]

    async with open_engine() as other:  # which has its own copy of the search index
        assert await other.search(USER, "Pickle")
        plan = await engine.forgetting.plan(USER, matching="pickle")
        assert await whereabouts(engine, STEM) == before
        assert (await engine.forgetting.erase(plan)).erased
        assert await whereabouts(engine, STEM, "gherkin") == set()
        assert first.stat().st_size == size
        await check(other)
    assert await memories(engine) == {"Keeps bees."}
    assert await notes(engine) == ["Likes jasmine tea\nHas a red bicycle\n"]

    await engine.reindex(USER)
    await check(engine)

    shutil.copy(copy / first.name, first)
    shutil.copy(copy / later.name, later.with_name("later (restored).jsonl"))
    await check(engine)

    await import_paths(engine, USER, {copy: "copy"})
    await check(engine)

    # An empty database, the old journals and the old dump: only the ledger knows.
    await query(engine, "DELETE FROM users")
    shutil.copy(copy / first.name, first)
    async with open_engine() as restarted:
        await import_paths(restarted, USER, {copy / "memory.json": "memory.json"})
        await check(restarted)
        assert await memories(restarted) == {"Keeps bees."}

    # And the other way round: only the database knows.
    Ledger(home / "transcripts", USER).path.unlink()
    shutil.copy(copy / first.name, first)
    await check(engine)

    journal("again", "Call me Pickle after all.", at=datetime.now(UTC))
    assert [hit.session for hit in await engine.search(USER, "Pickle")] == ["again"]


async def test_encrypted_notes_and_tool_records_are_searched_and_stay_encrypted(
    open_engine, journal, home
):
    async with open_engine(ANNIE_ENCRYPTION_KEY="a key that is long enough to be one") as engine:
        first, _ = await spread_the_nickname(engine, journal)
        await forget(engine, matching="Pickle")
        assert await notes(engine) == ["Likes jasmine tea\nHas a red bicycle\n"]
        assert await whereabouts(engine, STEM, "jasmine") == set()
        assert b"sealed" not in first.read_bytes()
        dumped = json.loads(next(home.glob("dumps/default/*.json")).read_bytes())["notes"]
        assert {engine.memory.seal.open(note["text"])[:17] for note in dumped} == {
            "Likes jasmine tea"
        }


async def test_an_import_repeated_under_the_same_or_other_ids_adds_nothing_back(engine, tmp_path):
    chat = tmp_path / "2026-03-04 chat.json"
    turns = ["My nickname is Pickle, oddly enough.", "I keep bees."]
    chat.write_text(json.dumps([{"role": "user", "content": text} for text in turns]))
    await import_paths(engine, USER, {chat: chat.name})
    (hit,) = await engine.search(USER, "Pickle")
    await forget(engine, messages=[(hit.session, hit.id)])

    report = await import_paths(engine, USER, {chat: chat.name})
    assert (report.messages, report.erased) == (0, 1)
    renamed = engine.settings.transcripts / USER / "renamed.jsonl"
    renamed.write_bytes(header("renamed") + message("x1", hit.text, at=hit.at))
    await engine.ingest(USER)
    assert await whereabouts(engine, STEM) == set()


async def test_a_session_a_memory_or_everything_goes_and_other_users_keep_theirs(engine, journal):
    journal("dog", "My dog is called Biscuit.", title="Biscuit")
    journal("ferry", "The ferry leaves from Quayside.", "I keep bees.")
    theirs = journal("dog", "My dog is called Waffle.", user="default2")
    untouched = theirs.read_bytes()
    await engine.ingest()
    drafts = [
        Draft("Has a terrier.", sources=[("dog", "m1")]),
        Draft("The ferry leaves from Quayside.", sources=[("ferry", "m1")]),
        Draft("Plays the oboe."),
    ]
    _, ferry, _ = await engine.memory.add_all(USER, drafts, Origin("cli"))
    await write_note(engine, "Likes jasmine tea", session="elsewhere")

    assert (await forget(engine, session="dog")).describe() == (
        "1 conversation, 1 message and 1 memory"
    )
    assert await whereabouts(engine, "biscuit", "terrier") == set()
    assert [session.id for session in await engine.sessions(USER)] == ["ferry"]

    await forget(engine, memory=ferry.id)
    assert await whereabouts(engine, "quayside") == set()
    assert await stored(engine, "ferry") == ["I keep bees."]

    await forget(engine, everything=True)
    assert await whereabouts(engine, "bees", "oboe", "jasmine") == set()
    assert (await engine.briefing(USER)).status == "empty"
    assert theirs.read_bytes() == untouched
    assert await stored(engine, "dog", "default2") == ["My dog is called Waffle."]
    actions = [entry.action for entry in await engine.memory.audit.entries(USER)]
    assert actions.count("forget") == 3


async def test_words_match_however_they_were_written(engine, journal):
    texts = ["Zoë  Kowalczyk rang.", "ZOE\nKOWALCZYK again.", "Zoey Kowalczyk is another."]
    path = journal("s", *texts, "那只猫叫团子。", "Half is 50%_off.", "Half is 50 off.", end=False)
    escaped = {"type": "message", "id": "x", "at": START.isoformat(), "role": "user"}
    append(path, json.dumps(escaped | {"text": "团子 sleeps."}).encode() + b"\r\n")
    for words in ("zoe kowalczyk", "团子", "%_"):
        await forget(engine, matching=words)
    assert await stored(engine, "s") == [texts[2], "Half is 50 off."]
    assert not await engine.forgetting.plan(USER, matching="zoe", whole_words=True)
    assert b"\\u56e2" not in path.read_bytes()
    assert not await engine.forgetting.plan(USER, matching="user")  # the format's own words


async def test_a_bad_request_erases_nothing(engine, journal):
    journal("s", "I keep bees.")
    journal("t", "I keep wasps.", user="tomas")
    for error, target in [
        (SettingError, {}),
        (SettingError, {"matching": " \u200b"}),
        (SettingError, {"matching": "bees", "everything": True}),
        (NotFoundError, {"session": ""}),
        (NotFoundError, {"session": "t"}),
        (NotFoundError, {"memory": ""}),
        (NotFoundError, {"memory": "f\0"}),
        (NotFoundError, {"messages": [("s", "m1"), ("s", "m2")]}),
    ]:
        with pytest.raises(error):
            await forget(engine, **target)
    assert not (await forget(engine, matching="wasps")).erased
    assert await stored(engine, "s") == ["I keep bees."]
    assert not Ledger(engine.settings.transcripts, USER).path.exists()


async def test_a_journal_that_is_being_written_stays_whole(engine):
    now = datetime.now(UTC)
    writer = JournalWriter(engine.settings.transcripts, Session(id="s", user=USER, started_at=now))
    ledger = Ledger(engine.settings.transcripts, USER)

    def say(id, text, role="user"):
        writer.append([Message(id=id, at=now, role=role, text=text)])

    say("m1", "Call me Pickle.")
    say("m2", "I keep bees.")
    half = message("m3", "Pickle, I said.", at=now)
    append(writer.path, half[:-5])
    await forget(engine, matching="pickle")
    news = ledger.news()
    assert news.is_forgotten(("s", "m1"))
    assert ledger.news() is None

    append(writer.path, half[-5:])
    say("m4", "Goodbye, Pickle.", "assistant")  # was under way
    writer.append([Summary(id="s1", at=now, text="Named after a gherkin.")])
    say("m5", "I row on Sundays.")
    assert (await engine.ingest(USER)).rejected == 0
    assert await stored(engine, "s") == ["I keep bees.", "I row on Sundays."]
    assert await whereabouts(engine, STEM, "gherkin") == set()

    await forget(engine, session="s")
    say("m6", "The call goes on.")
    writer.close()
    await engine.ingest(USER)
    assert await stored(engine, "s") == ["The call goes on."]


class Crash(BaseException):
    pass


@pytest.mark.parametrize("step", ["_erase_rows", "overwrite"])
async def test_the_next_start_finishes_what_a_crash_cut_short(
    engine, open_engine, journal, monkeypatch, step
):
    path = journal("s", "My nickname is the unforgettable Pickle.", "I keep bees.")
    start = path.read_bytes().index(b'{"type": "message"')

    def crash(*_):
        if step == "overwrite":  # in the middle of a line
            with path.open("r+b") as file:
                file.seek(start)
                file.write(b'{"type":"forgotten","id":"m1"}   ')
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(keeper, step, crash)
        await forget(engine, matching="pickle")
    assert b"Pickle" in path.read_bytes()
    async with open_engine() as restarted:
        assert (await restarted.ingest()).rejected == 0
        assert await whereabouts(restarted, STEM) == set()
        assert await stored(restarted, "s") == ["I keep bees."]


async def test_a_file_that_cannot_be_written_is_named_and_erased_later(
    engine, journal, monkeypatch
):
    path = journal("s", "Call me Pickle.")

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(AnnieError, match=r"s\.jsonl \(Permission"):
        patch.setattr(keeper, "overwrite", refuse)
        await forget(engine, matching="pickle")
    assert await stored(engine, "s") == []
    await engine.ingest()
    assert b"Pickle" not in path.read_bytes()


@pytest.mark.parametrize("text", ['["Pickle"]', '{"memories": [{"text": "Pickle'])
async def test_a_dump_that_cannot_be_searched_is_named_and_stops_nothing(
    engine, journal, home, text
):
    journal("s", "Call me Pickle.", "I keep bees.")
    (home / "dumps" / USER).mkdir(parents=True)
    (home / "dumps" / USER / "mine.json").write_text(text)
    with pytest.raises(AnnieError, match=r"mine\.json .*is no dump.*Mend or delete"):
        await forget(engine, matching="pickle")
    await engine.ingest()
    assert await whereabouts(engine, STEM) == {"dumps/default/mine.json"}


def test_sealing_names_a_damaged_dump_and_goes_on_to_the_next(configure, home, caplog):
    (folder := home / "dumps" / USER).mkdir(parents=True)
    whole = json.dumps({"memories": [], "notes": [{"text": "Pickle"}]})
    (folder / "a.json").write_text(whole[:-3])
    (folder / "b.json").write_text(whole)
    dumps.seal_notes(configure(ANNIE_ENCRYPTION_KEY="a key of sixteen or more"))
    assert (folder / "a.json").read_text() == whole[:-3]
    assert "a.json is damaged" in caplog.text
    assert "Pickle" not in (folder / "b.json").read_text()


async def test_another_host_erases_its_journals_and_dumps(engine, open_engine, home):
    there = home / "another-host"
    folder = there / "transcripts" / USER
    folder.mkdir(parents=True)
    revised = message("m3", "Pickle is on it.") + message("m3", "A name is on it.", rev=1)
    (folder / "read.jsonl").write_bytes(session_bytes("read", "Call me Pickle.", "I keep bees."))
    (folder / "revised.jsonl").write_bytes(header("revised") + revised)
    async with open_engine(ANNIE_HOME=there, ANNIE_DISTILL="off") as host:
        await host.ingest()
        await host.memory.add(USER, Draft("Signs as Pickle."), Origin("cli"))
        await dump_daily(host.settings, host.database)
        unread = session_bytes("unread", "Pickle again.", "I row.", title="On Pickle")
        (folder / "unread.jsonl").write_bytes(unread)

        await forget(engine, matching="pickle")
        left = await whereabouts(engine, STEM)
        assert len(left) == 4
        assert all(place.startswith("another-host/") for place in left)
        async with working(host):
            await until(lambda: stored(host, "unread"))
        assert await whereabouts(engine, STEM) == set()
        assert await stored(host, "unread") == ["I row."]


async def test_a_database_from_before_the_erasure_is_erased_again(
    engine, open_engine, journal, home, tmp_path
):
    journal("s", "Call me Pickle.", "I keep bees.")
    shutil.copytree(home / "transcripts", tmp_path / "transcripts")
    await forget(engine, matching="pickle")
    await query(engine, "DELETE FROM users")
    async with open_engine(ANNIE_HOME=tmp_path) as past:
        await past.ingest()
        await past.memory.add(USER, Draft("Signs as Pickle.", at=START), Origin("cli"))
    assert await whereabouts(engine, STEM) >= {"messages", "memories"}
    await engine.ingest()
    assert await whereabouts(engine, STEM) == set()
    assert await stored(engine, "s") == ["I keep bees."]


async def test_the_worker_expires_old_sessions_and_what_only_they_said(
    engine, open_engine, journal
):
    now = datetime.now(UTC)
    old = journal("old", "My dog is Biscuit.", "I keep bees.", at=now - timedelta(31))
    journal("old", "My cat is Waffle.", at=now - timedelta(31), user="tomas")
    kept = ["I keep bees.", "How is the dog?"]
    new = journal("new", kept[0], ("assistant", kept[1]), at=now - timedelta(29), end=False)
    use = {"kind": "message", "id": "old/m1", "how": "briefing"}
    append(new, line(type="trace", id="r1", at=now, reply="m2", uses=[use]))
    append(new, line(type="summary", id="s1", at=now, text="Has a terrier."))
    copy = old.read_bytes()
    await engine.ingest()
    drafts = [
        Draft("Has a terrier.", sources=[("old", "m1")]),
        Draft("Keeps bees.", sources=[("old", "m2"), ("new", "m1")]),
        Draft("Plays the oboe."),
    ]
    await engine.memory.add_all(USER, drafts, Origin("cli"))

    async with open_engine(ANNIE_RETENTION_DAYS=30, ANNIE_DISTILL="off") as keeping:
        async with working(keeping):
            await until(lambda: not [*keeping.settings.transcripts.glob("*/old.jsonl")])
        old.write_bytes(copy)
        await keeping.ingest()
        assert await whereabouts(keeping, "biscuit", "terrier", "waffle") == set()
        assert await memories(keeping) == {"Keeps bees.", "Plays the oboe."}
        assert await stored(keeping, "new") == kept


async def test_spoken_requests_choose_what_they_name(engine, journal):
    said = [
        "My nickname is Pickle.",
        "I pickled some onions.",
        "My brother owes me money.",
        ("assistant", "How much money does he owe?"),
        "My brother likes chess.",
        "Forget about the submarine.",
    ]
    journal("s", *said)

    async def chosen(text, **options):
        request = forget_request(text)
        plan = await engine.forgetting.plan_spoken(USER, request, ("s", "m5"), **options)
        return [item.id for item in plan.preview]

    assert await chosen("Please forget the nickname Pickle.") == ["s/m1"]
    assert await chosen("Forget that my brother owes me money.") == ["s/m3", "s/m4"]
    assert await chosen("Forget that.", previous=("s", "m3")) == ["s/m3", "s/m4"]
    assert await chosen("Forget that.") == []
    assert await chosen("Forget about the submarine.") == []
    assert len(await chosen("Forget everything.")) == 1 + len(said)
    assert await chosen("My brother likes chess. Forget that.") == ["s/m5"]
    assert await chosen("Forget what I said yesterday.") == []
    that_day = await chosen(f"Forget what I said on {START:%Y-%m-%d}.")
    assert {f"s/m{n + 1}" for n in range(len(said))} <= set(that_day)

    journal("other", "I keep bees.")
    home = await engine.memory.add(USER, Draft("I live in Ghent."), Origin("cli"))
    assert await chosen("Forget where I live.") == [home.id]
    assert len(await chosen("Forget this conversation.")) == 1 + len(said)


async def test_the_command_shows_what_would_go_and_needs_a_yes(engine, journal, annie):
    path = journal("s", "Call me [red]Pickle.", "I keep bees.")
    asked = annie("forget", "--matching", "pickle")
    assert (asked.returncode, "--yes" in asked.stderr) == (1, True)
    assert "Call me [red]Pickle." in asked.stdout
    assert b"Pickle" in path.read_bytes()

    done = annie("forget", "--matching", "pickle", "--yes", "--json")
    assert json.loads(done.stdout)["counts"]["messages"] == 1
    assert "from the journals too" in done.stderr
    assert await whereabouts(engine, STEM) == set()


async def test_a_number_goes_in_every_spelling_and_other_numbers_stay(engine, journal):
    gone = ["Locker 417.", "It is four seventeen.", "Four hundred and seventeen.", "4-1-7, I said."]
    kept = ["It cost 4.17 euros.", "Rooms 14 17 and 9.", "Four or seventeen."]
    journal("s", *gone, *kept)
    await write_note(engine, "Locker: four one seven\nLikes tea\n", session="elsewhere")
    await forget(engine, matching="417", whole_words=True)
    assert await stored(engine, "s") == kept
    assert await notes(engine) == ["Likes tea\n"]


async def test_an_edited_memory_goes_with_every_earlier_wording_and_a_keys_old_value_stays(engine):
    cli = Origin("cli")
    first = await engine.memory.add(USER, Draft("Sees a counsellor"), cli)
    second = await engine.memory.edit(USER, first.id, "Has therapy weekly", cli)
    last = await engine.memory.edit(USER, second.id, "Meets Ysolde on Fridays", cli)
    await engine.memory.add(USER, Draft("My car is a red Volvo", key="car"), cli)
    car = await engine.memory.add(USER, Draft("My car is a blue Volvo", key="car"), cli)
    for id in (last.id, car.id):
        await forget(engine, memory=id)
    assert await memories(engine) == {"My car is a red Volvo"}


async def test_a_note_keeps_its_unrelated_lines(engine, journal):
    said = ["I like jasmine tea.", "My therapist is Ysolde Brandt."]
    journal("first", *said)
    call = engine.memory.for_call(USER, "first")
    call.heard(("first", "m2"), said[1])
    text = "Likes jasmine tea\nTherapist: Ysolde\nHas a bicycle\nSees Anna\nLund on Friday\nRows\n"
    await call.notes({"command": "create", "path": "/memories/a.md", "file_text": text})
    await forget(engine, matching="Ysolde Brandt")
    await forget(engine, matching="Anna Lund")
    assert await notes(engine) == ["Likes jasmine tea\nHas a bicycle\nRows\n"]
