"""Taking erased words out of a live context."""

from collections.abc import Collection

from transcripts.ledger import Erased
from voice.context import Entry, role_of, text_of
from voice.prompt import SUMMARY_HEADING
from voice.recorder import Recorder


def purge(
    recorder: Recorder, erased: Erased, sessions: Collection[str], read: Collection[str]
) -> None:
    """Keep only the messages that still stand, and a summary that cannot know of the rest.

    The context was made in these `sessions`, from the messages and memories with the ids `read`.
    Every note and tool call goes, since any of them may quote what was erased.
    """
    exposed = (
        not erased.named.isdisjoint(sessions)
        or not erased.memories.isdisjoint(read)
        or any(erased.is_forgotten(id.partition("/")[::2]) for id in read)
    )
    entries: list[Entry] = recorder.context.messages

    def stays(entry: Entry) -> bool:
        if role_of(entry) == "provider" or text_of(entry).startswith(SUMMARY_HEADING):
            return not (exposed or erased.holds(str(entry)))
        if role_of(entry) not in ("user", "assistant") or "tool_calls" in entry:
            return False
        if any(map(erased.is_forgotten, recorder.addresses([entry]))):
            return False
        # Words that the user says again afterwards are new.
        return entry is entries[-1] or not erased.holds(text_of(entry))

    recorder.replace([entry for entry in entries if not stays(entry)])
    recorder.editor.forget_thinking()
