"""Whether a date is spoken of as over, going by the verb nearest to it."""

import re

_REACH_CHARS = 160
_SENTENCE_END = re.compile(r"(?<!\bDr)(?<!\bMr)(?<!\bMrs)(?<![ap]\.m)[.!?]\s|\n")
_CLAUSE_END = re.compile(r"[,;]|\b(?:and|but|so|because)\b", re.IGNORECASE)
_VERB = re.compile(
    # What only looks like a past tense comes first: "I've got", "is closed", "a man called".
    r"\b(?:an? \w+ (?:called|named)|hundred|(?:to|at|from|round) (?:my |the )?\w+'s)\b"
    r"|(?P<ahead>(?:'ve|'s|\b(?:have|has)(?:n't)?)(?: \w+ly| also| still)? got\b"
    # Typed in haste, "I've got" loses its start.
    r"|^\s*(?:I |we |ive |weve )?got (?:(?:an?|the|my|our) )?(?:\w+ )?(?:interview|appointment|appt"
    r"|meeting|exam|test|dentist|doctors?|gp|vets?|physio|opticians?|class|lesson|viewing|wedding"
    r"|funeral|party|gig|match|\w+ coming)(?= (?:on|at|with|next|this)\b| ?$)|\b(?:ive|weve) got\b"
    r"|\bgot (?:an?|the|my|our|some) (?:\w+ ){1,2}(?!\w*thing|morning|evening|during)\w+ing\b"
    # No possessive comes before these, so the "'s" is a verb.
    r"|'s (?:(?:on )?$|(?:no|not|an?|the|my|our)\b)"
    r"|(?:'m|'re|\b(?:it|that)'s|\b(?:am|is|are|be|get|getting))(?: \w+ly| so| all)? \w+ed\b"
    r"|(?:'ll|\bwill) have(?: been)? \w+"
    r"|'ll\b|'m\b|'re\b|'d (?!\w+ed\b)|\b(?:it|that|he|she|there)'s\b"
    r"|\b(?:am|is|are|will|won't|shall|gonna|can|can't|must|needs?|wants?|has|have|starts|due)\b)"
    r"|(?P<past>\b(?:was|were|did|wasn't|weren't|didn't|couldn't|had|been|went|got|saw|met|came"
    r"|took|made|bought|said|told|ran|rang|left|gave|ate|drove|flew|fell|broke|won|lost|found|sent"
    r"|spent|paid|sold|spoke|wrote|began|brought|caught|felt|heard|slept|swam|threw|woke|forgot"
    r"|born|ago|used|(?-i:[A-Za-z][a-z]*[a-df-z]ed)(?<!fred)(?<!ahmed)(?<!jared))\b)",
    re.IGNORECASE,
)
# A past tense that only tells how something came to lie ahead: "I booked it for Friday".
_ARRANGED = re.compile(
    r"(?:\b(?:booked|(?:re)?scheduled|planned|arranged|ordered|postponed|moved|pushed|changed"
    r"|brought|invited|tickets?|appointment|table|reservation)\b.* (?:for|to|until)"
    r"|\b(?:promised|agreed|decided|asked|invited|offered)\b.*\bto \w+.*"
    r"|(?:'ve|'s|\bhave|\bhas)(?: just| been)? (?:booked|arranged|(?:re)?scheduled|invited)\b.*"
    r"|\b(?:booked|scheduled|arranged)\b[^,]*,) (?:the )?$",
    re.IGNORECASE,
)
# "Bumped to Friday" and "got in for Friday" say where a thing was put, not when that was done.
_AIMED = re.compile(r"\b(?:for|to) (?:the )?$", re.IGNORECASE)
_LOOKS_BACK = re.compile(r"\b(?:from|was|were|had|went|been|back|thank\w*|up to)\b", re.IGNORECASE)
_OWNS = re.compile(r"\w+'s \w")
_SINCE = re.compile(r"\bsince (?:the )?$", re.IGNORECASE)


def is_past(text: str, at: int) -> bool:
    """Whether the date that starts at character `at` is told as over."""
    before = _SENTENCE_END.split(text[max(0, at - _REACH_CHARS) : at])[-1]
    after = _SENTENCE_END.split(text[at : at + _REACH_CHARS])[0]
    if _SINCE.search(before):
        return True
    if _ARRANGED.search(before):
        return False
    near = _CLAUSE_END.split(before)[-1], _CLAUSE_END.split(after)[0]
    if _AIMED.search(before) and not (_LOOKS_BACK.search(near[0]) or _OWNS.match(after)):
        return False
    for left, right in (near, (before, after)):
        if tenses := _tenses(left)[::-1] or _tenses(right):
            return tenses[0] == "past"
    return False


def _tenses(text: str) -> list[str]:
    return [verb.lastgroup for verb in _VERB.finditer(text) if verb.lastgroup]
