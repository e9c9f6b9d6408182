"""What search knows about English."""

import re


def listed(words: str) -> list[str]:
    return words.split()


def _set(words: str) -> frozenset[str]:
    return frozenset(listed(words))


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.?]) ", " ".join(text.split()))


STOP_WORDS = _set("""
    a about above after again against all also am an and any are as at be because been before being
    below between both but by can cannot could did do does doing done down during each few for from
    further had has have having he her here hers herself him himself his how i if in into is it its
    itself just may me might more most must my myself no nor not now of off on once only or other
    our ours ourselves out over own same shall she should so some such than that the their theirs
    them themselves then there these they this those through to too under until up us very was we
    were what when where which while who whom whose why will with would you your yours yourself
""")

# Stop words that are also names, and the words beside which they are only verbs.
NAME_OR_VERB = _set("will may can")
VERB_COMPANIONS = _set("i you he she it we they there that this be not have the my our your")

# Words that frame a question, or keep a conversation going, and name no topic.
FRAMING_WORDS = _set("""
    say said tell told talk mention discuss speak chat conversation remember recall remind know ask
    think happen anything something everything thing stuff kind type sort ever many much like likely
    please um uh er erm hmm mm oh ah well actually really maybe let get go gonna wanna one way
""")
# Words that fit almost any topic, so that sharing one is weak evidence.
LIGHT_WORDS = _set("""
    call name number time make take put give keep use need want come last first next new old good
    favourite favorite suppose suggest recommend advice explain thanks
""")
# Beside a date these add nothing, as in "my plans for tomorrow".
CALENDAR_WORDS = _set("plan schedule agenda calendar recap summarise summarize summary topic")
SMALL_TALK_WORDS = _set("""
    hi hello hey bye goodbye good morning afternoon evening night day thanks thank welcome sorry
    yes yeah yep nope ok okay alright right sure fine great nice cool awesome perfect lovely wow ha
    haha lol sound see later soon hear wait hold stop never mind worry problem sense make exactly
    true agree guess mean interesting funny help helpful lot bit second moment still care take bad
    appreciate cheers pardon repeat continue understand course absolutely enough else new back
    time minute hang week weekend love idea best tired joke glad happy busy today tomorrow
    weather relax chill bored silly kidding brilliant wonderful amazing excellent fantastic
    incredible terrible awful shame ugh gotcha totally definitely probably honestly seriously
    pretty quite lately nothing usual special fair believe feel try start check long little louder
    slower faster
""")
# No list of small talk is complete. From these, the model learns which other words are like it.
CHATTER_EXAMPLES = _sentences("""
    That is absolutely marvellous. Oh dear, how awful. Honestly, I reckon so. Go ahead, I am
    listening. Hope you are keeping well. Whatever, forget it. Right, got it, cheers. Say it louder.
    I feel alright, mostly. Well, I must be off. Seems reasonable to me. What a strange surprise.
    Howdy, how are things? Probably, it depends. Give me a second to finish. Glad we talked, bye.
""")
TOPIC_EXAMPLES = _sentences("""
    The roof tiles are cracked. My aunt plays the violin. We booked a hotel in Oslo. I take insulin
    for diabetes. The invoice went to my landlord. She studies chemistry at college. I baked bread
    with olives. Our rabbit chewed the cable. He swims and goes skiing. The laptop needs a battery.
    I lost my wallet on the bus. Their wedding is at the church. My shoulder hurts. I am painting
    the bedroom. The client cancelled the project. I watched a film about whales.
""")

# The stemmer removes endings, and so misses these. Forms that are also other words are left out.
IRREGULAR = {
    form: forms[0]
    for group in re.split(
        r",\s+",
        """become became, begin began begun, break broke broken, bring brought, build built,
        buy bought, catch caught, child children kid kids, choose chose chosen, come came,
        draw drew drawn,
        drink drank, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
        fight fought, find found, fly flew flown, foot feet, forget forgot forgotten,
        get got gotten, give gave given, go went gone goes, grow grew grown, hear heard,
        hide hid hidden, hold held,
        keep kept, know knew known, learn learnt, lend lent, lose lost, make made, man men,
        mean meant, meet met, mouse mice, pay paid, ride rode ridden, run ran, say said,
        see saw seen, sell sold, send sent, sing sang sung, sit sat, sleep slept,
        speak spoke spoken,
        spend spent, stand stood, steal stole stolen, swim swam, take took taken, teach taught,
        tell told, think thought, throw threw thrown, tooth teeth, understand understood,
        wake woke woken, wear wore worn, win won, woman women, write wrote written""",
    )
    for forms in [group.split()]
    for form in forms[1:]
}

# As terms, that is, stemmed.
TIME_WORDS = _set("recent ago sinc late earlier day week weekend month year")

_LEAD_IN = r"\W*(?:(?:hey|hi|ok|okay|so|and|um|uh|well|oh|please|sorry)\W+)*"
_WH = r"(?:what|which|who|where|when|why|how)"
_AUXILIARY = r"(?:do|does|did|is|are|was|were|have|has|can|could|will|would|should)"
OPENS_QUESTION = re.compile(
    rf"{_LEAD_IN}(?:{_WH}(?:'?s| (?:\w+ )?{_AUXILIARY})|who|how (?:many|much|long|far|old|often)"
    rf"|{_AUXILIARY} (?:i|you|we|my|the|there))\b",
    re.IGNORECASE,
)
SEEKS = re.compile(
    rf"\b(?:(?:what|which|where|when|who)(?:'?s| (?:\w+ )?{_AUXILIARY}) (?!you|that|it\b|up\b)"
    r"|how (?:many|much)\b)",
    re.IGNORECASE,
)
# These only say "now", so their nouns are no topic.
NOWADAYS = re.compile(r"\b(?:these days|nowadays|at the (?:moment|minute)|at present)\b", re.I)
ASKS_WHEN = re.compile(
    rf"\b(?:when(?:'s| {_AUXILIARY})|how long|(?:what|which) (?:year|month|day|date|time))\b",
    re.IGNORECASE,
)
# A question about the speaker's own life, or an appeal to memory.
PERSONAL = re.compile(
    rf"\b(?:{_WH}s?\b.{{0,80}}\b(?:i|me|my|we|our)|(?:do|did|have|am|was) (?:i|we)|remind|remember"
    r"|recall|recap|happened|what(?:'s|s| is) (?:on|happening|planned)"
    r"|anything (?:going on|on|planned))\b",
    re.IGNORECASE,
)
# A turn that leans on the one before it.
FOLLOWS_UP = re.compile(
    rf"^\W*(?:and|(?:what|how) about)\b|\b(?:he|she|him|her|his|they|them|their|else)\b"
    rf"|\b(?:{_AUXILIARY}|{_WH}'s|about) (?:it|that|those)\b|\b(?:it|that|there|then)\W*$",
    re.IGNORECASE,
)
# A question whose answer is spread over several talks.
GATHERS = re.compile(
    r"\bhow (?:many|often|has|have)\b|\ball (?:the|my|of)\b|\b(?:list|everything|so far|ever)\b"
    r"|\b(?:what|which|who) (?:are|were|have|has)\b|\b(?:kinds|types|sorts) of\b"
    r"|\b(?:what|which|who|where)\b[^?.]{0,60}?\b(?:has|have) (?:(?:I|we|my)\b|(?-i:[A-Z]))"
    r"|\b(?:what|which) (?:\w+ ){0,3}?(?:\w{2,}[^\Wsu]s(?<!does)|people|children) (?:\w+ )?"
    r"(?:do|does|did|have|has|are|were)\b",
    re.IGNORECASE,
)
INTRODUCES = re.compile(
    r"\b(?:I'm|I am) (?!\w{3,}(?:ish|ese|ian|ican)\b)[A-Z][a-z]+\b(?!')|\b[Ii]t's [A-Z][a-z]+ here"
    r"|(?i:^\W*(?:hi|hello|hey|(?:good )?(?:morning|afternoon|evening))\b.{0,20}\bthis is "
    r"(?!(?:an?|the|my|our|so|not|just|\w+ly)\b)\w)"
)
# "Call me Priya", but neither "Call me crazy" nor "Call me Monday".
NICKNAME = re.compile(
    r"(?i:(?<!never )(?<!n't )(?<!not )\bcalls? me) (?!\w+day\b)[A-Z][a-z]"
    r"|(?i:\b(?:can|just|everyone|everybody|people|friends) calls? me"
    r" (?!(?:back|later|soon|now|then|again|\w+day|to\w+|any\w+)\b)\w+\W*$)"
)
# Somebody of the speaker's, by name: "our greyhound Biscuit".
COMPANION = re.compile(
    r"\b(?i:my|our) (?!(?:new|old|own|first|last|next|\w+ite|\w+ly|red|blue|black|little|big) )"
    r"[a-z]+(?: is called| is named|'s called|'s name is|,)? (?!\w+day\b)[A-Z][a-z]+\b"
)
MOVES = re.compile(
    r"\b(?:I|we)(?:'?(?:ve|m|re)| have| am| are)?(?: \w+)? mov(?:ed|ing)(?: back)? to\b", re.I
)
# A question about something that both know of is about the speaker's life: "How much was the bill?"
LOOKS_BACK = re.compile(r"\b(?:was|were|did) the\b", re.IGNORECASE)
# How the agenda is read aloud: "Tomorrow at 9 AM: the dentist."
READS_AGENDA = re.compile(r"(?:Today|Tomorrow|On \w+day, [\w ]+|Every [\w ,]+)(?: at [\w :]+)?: ")
# People ask by the kind, and tell by the member.
KINDS = {
    "child": "son daughter twins",
    "grandkid grandchild grandchildren": "grandkids grandchildren grandson granddaughter",
    "parent": "mother mum mom father dad",
    "sibling": "brother sister",
    "spouse partner": "wife husband boyfriend girlfriend",
    "pet": "dog puppy cat kitten rabbit hamster parrot",
}
GREETS = re.compile(r"^\W*(?:hi|hello|hey)\b.{0,30}\b(?:i'?m|i am) (?!\w+(?:ing|ed)\b)\w", re.I)
ADDRESS = re.compile(
    r"\b(?:\d+\w?|one|two|three|four|five|six|seven|eight|nine|ten|\w+teen|\w+ty)"
    r" (?:(?:[A-Z]\w+ ){1,2}(?:Road|Street|Avenue|Lane|Drive|Close|Way|Place|Terrace|Crescent|Court"
    r"|Boulevard|Gardens)|\w+ (?:road|street|avenue|boulevard))\b"
)
ASKS_FOR_YOUR_WORDS = re.compile(
    r"\b(?:did you|you (?:said|told|gave|wrote|made|came up|(?:recommend|suggest|mention|explain"
    r"|list|promis|propos|offer|describ)e?d)"
    r"|your (?:advice|suggestion|recommendation|answer|idea))",
    re.IGNORECASE,
)
