"""Telling a name from the word that it also is: Will from "I will", Bill from the bill."""

import re

from context_engine.language.en.vocabulary import NAME_OR_VERB, listed

_NAMES = frozenset(
    listed("""
    amber april art ash august autumn basil bill bob brook bud buck carol chase chip chuck cliff
    clay cook crystal daisy dale dawn dean dick don dot drew duke earl eve faith fern frank gene
    ginger glen grace grant guy hazel heather herb holly honey hope hunter iris ivy jack jade
    jasmine jay john joy june king lance lily mark mason max may melody miles nick norm olive pat
    patience pearl peg penny pepper pierce pip poppy ray reed rich rob robin rod rose rosemary ruby
    rusty sage sandy sky skip sue summer sunny trip van victor violet wade ward will willow woody
    baker banks bishop black brown bush day fisher green hall hill long park price smith stone
    white wood young biscuit cookie lucky shadow smokey socks
    """)
)
# After one of these it is a verb or a common noun; before one of the others, a verb.
_BEFORE = frozenset(listed("i you he she it we they there who that a an the this my our your his"))
_AFTER = frozenset(listed("i you he she it we they there this be not my our your me so"))


def is_also_a_word(name: str) -> bool:
    """Whether this is a name, as it was said, that other sentences use as a word."""
    word = name.strip().lower()
    return word in _NAMES and (name.strip()[0].isupper() or word in NAME_OR_VERB)


def names_someone(name: str, text: str) -> bool:
    """Whether the text has the word, which is in lower case, as a name."""
    uncased = not re.search(r"[A-Z](?=[a-z])", text) or not re.search(r"[a-z]", text)
    for found in re.finditer(rf"(?<![^\W_]){name}(?![^\W_])", text, re.IGNORECASE):
        before, after = text[max(0, found.start() - 30) : found.start()], text[found.end() :][:30]
        if found[0].istitle() and re.search(r"[\w,] $", before):
            return True
        if found[0].islower() and not uncased and "/" not in before[-1:]:
            continue
        left, right = re.search(r"(\w+) $", before), re.match(r" (\w+)", after)
        is_word = (left and left[1].lower() in _BEFORE) or (right and right[1].lower() in _AFTER)
        if not is_word and not re.match(r" do\W*$| the\b", after.lower()):
            return True
    return False
