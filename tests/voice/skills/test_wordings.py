"""Which action each of a thousand wordings is taken for, typed and as a recogniser may write it."""

import re
from pathlib import Path

from context_engine.language import templates

LINES = (Path(__file__).parent / "wordings.txt").read_text().splitlines()


def taken(text, readers, after):
    found = templates.matches(text, "en", readers, name="Annie", after=after, run_on=readers)
    if not (match := next(found, None)):
        return "none", ""
    slots = "".join(f"{getattr(value, 'words', value)}|" for value in match.slots.values())
    return f"{match.subject}.{match.action}", slots


async def test_each_wording_is_taken_as_its_heading_says(converse):
    async with converse() as conversation:
        skills = conversation.skills.by_name
        readers = {name: one.readers() for name, one in skills.items() if one.everyday}
    readers["undo"] = {}
    wrong, wanted, after = [], "", ""
    for line in LINES:
        if line.startswith("["):
            wanted, _, after = line[1:-1].partition(" ")
        elif line and not line.startswith("#"):
            typed, _, holds = line.partition(" => ")
            for text in (typed, re.sub(r"[,?!]|\.(?!\d)", "", typed.lower())):
                action, slots = taken(text, readers, after)
                if not (re.match(wanted, action) and re.search(holds, slots, re.IGNORECASE)):
                    wrong.append((text, action, slots))
    assert wrong == []
