"""WhatsApp's export, as phones in many languages write it."""

import pytest

from tests.fixtures.exports import zipped


def android(*bodies, stamp="24/03/2026, 14:05"):
    return "".join(f"{stamp} - {body}\n" for body in bodies)


def on(*dates):
    return "".join(android("Mira: Hi", stamp=f"{date}, 09:00") for date in dates)


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("24/03/2026, 14:05 -", "14:05:00"),
        ("3/24/26, 2:05\u202fPM -", "14:05:00"),
        ("3/24/26, 12:05 AM -", "00:05:00"),
        ("24/3/26, 12:05 p.\xa0m. -", "12:05:00"),
        ("24.03.26, 2:05 nachm. -", "14:05:00"),
        ("24-03-2026 14:05 -", "14:05:00"),
        ("24/03/2026 à 14:05 -", "14:05:00"),
        ("24.3.2026 klo 14.05 -", "14:05:00"),
        ("2026-03-24, 14 h 05 -", "14:05:00"),
        ("2026/3/24 下午2:05 -", "14:05:00"),
        ("2026. 3. 24. 오후 2:05 -", "14:05:00"),
        ("14:05, 24/03/2026 -", "14:05:00"),
        ("٢٤\u200f/٣\u200f/٢٠٢٦، ٢:٠٥ م -", "14:05:00"),
        ("[24.03.26, 14:05:09]", "14:05:09"),
        ("[3/24/26, 2:05:09\u202fPM]", "14:05:09"),
        ("\u200e[2026-03-24 14:05:09]", "14:05:09"),
    ],
)
def test_each_style_of_stamp_gives_its_time(shelf, stamp, time):
    report = shelf.add(f"{stamp} Ana-Lu: Tea - at 5: yes?\r\n\r\nBring cups.\r\n", me="ana-lu")
    assert (report.formats, report.rejected) == ({"whatsapp": 1}, 0)
    assert shelf.said("role", "speaker", "text", "at") == [
        ("user", "Ana-Lu", "Tea - at 5: yes?\n\nBring cups.", f"2026-03-24T{time}.000+00:00")
    ]


@pytest.mark.parametrize(
    ("chat", "first"),
    [
        (on("03/04/26", "13/04/26"), "2026-04-03"),
        (on("03/04/26", "03/13/26"), "2026-03-04"),
        (on("03.04.26"), "2026-04-03"),
        (on("04/04/26"), "2026-04-04"),
        (on("09/04/26", "02/05/26"), "2026-04-09"),
        (on("04/09/26", "05/02/26"), "2026-04-09"),
        (on("03/04/26") + "03/04/26, 09:01 - Mira: IMG-20260304-WA0001.jpg (ekli)", "2026-03-04"),
        ("Month first\n" + on("03/04/26"), "2026-03-04"),
        ("day first\n" + on("03/04/26"), "2026-04-03"),
    ],
)
def test_the_file_says_whether_the_day_or_the_month_is_first(shelf, chat, first):
    assert shelf.add(chat).rejected == 0
    assert shelf.said("at")[0][0].startswith(first)


@pytest.mark.parametrize(
    ("chat", "reason"),
    [
        (on("04/04/26", "04/05/26"), "line 2: 04/05/26 could have the day or the month first"),
        (on("24/03/26", "25/03/26", "03/26/26"), "line 3: '03/26/26, 09:00 -' is no date"),
        (android("Mira: Hi", stamp="24/03/26, 2:05 jioni"), "is no date and time"),
        ("2026-03-24 09:00:01 - INFO: started\n", "unknown format"),
    ],
)
def test_a_date_is_never_guessed(shelf, chat, reason):
    report = shelf.add(chat)
    assert (report.ok, shelf.said()) == (False, [])
    assert reason in report.skipped[0].reason


def test_android_media_and_notices_are_left_out_but_not_captions(shelf):
    shelf.add(
        android(
            "Messages and calls are end-to-end encrypted. Tap to learn more.",
            'Mira changed the subject to "Trip: June"',
            "Mira: <Media omitted>",
            "Mira: <Medien ausgeschlossen>",
            "Mira: IMG-20260324-WA0001.jpg (fichier joint)\nThe view",
            "Mira: This message was deleted",
            "\u202a+44 7700 900123\u202c: At six <This message was edited>",
        )
    )
    assert shelf.said("speaker", "text") == [("Mira", "The view"), ("+44 7700 900123", "At six")]


def test_an_ios_zip_gives_words_and_captions_in_any_language(shelf):
    stamp = "[24/03/2026, 14:05:09]"
    chat = (
        f"{stamp} Trip: \u200eViestit ja puhelut on salattu.\n"
        f"\u200e{stamp} Mira: \u200e<liite: 00000012-PHOTO-2026-03-24-14-05-09.jpg>\n"
        f"\u200e{stamp} Mira: The view \u200ekuva jätetty pois\n"
        f"{stamp} ~\u202fRavi: At six \u200e<Tätä viestiä muokattiin>\n"
    )
    report = shelf.add(zipped({"_chat.txt": chat, "00000012-PHOTO.jpg": b"\xff\xd8\xff"}))
    assert (report.ok, report.rejected, report.ignored) == (True, 0, 1)
    assert shelf.said("speaker", "text") == [("Mira", "The view"), ("Ravi", "At six")]


@pytest.mark.parametrize(
    "text",
    [
        "<big hug>",
        "See plan.pdf (attached below)",
        "This message was deleted by mistake, sorry",
        "He wrote:\n[02/01/2026, 10:00:00] Ravi: No",
        "Plan:\n28/03/2026, 10:00 - Dentist\nthen lunch",
        "👩\u200d🍳",
    ],
)
def test_what_only_looks_like_the_apps_wording_is_kept(shelf, text):
    shelf.add(android(f"Mira: {text}", "Ravi: Ok"))
    assert shelf.said() == [text, "Ok"]


def test_a_later_export_adds_what_is_new_and_chats_that_open_alike_stay_apart(shelf):
    shelf.add(android("Mira: Happy new year", "Ravi: <Media omitted>", "Ravi: Thanks"))
    photo = "Ravi: IMG-20260324-WA0001.jpg (file attached)\nLook"
    report = shelf.add(android("Mira: Happy new year", photo, "Ravi: Thanks", "Mira: Nice"))
    assert (report.sessions, report.messages, report.revised) == (0, 2, 0)
    assert shelf.add(android("Mira: Happy new year", "Ana: Thanks")).sessions == 1


@pytest.mark.parametrize("shared", [0, 1, 6])
@pytest.mark.parametrize(
    "ends",
    [
        (["Eva: Book club", "Mira: Dune"], ["Eva: Private", "Mira: Congratulations"]),
        (["Eva: Thanks"], ["Ana: Thanks"]),
        (["Eva: <Media omitted>\nThe view"], ["Eva: <Media omitted>\nMy cat"]),
    ],
)
def test_chats_with_the_same_speakers_and_minutes_stay_apart(shelf, shared, ends):
    chats = [android(*["Mira: Hi"] * shared, *end) for end in ends]
    assert [shelf.add(chat).sessions for chat in chats] == [1, 1]
    assert [shelf.add(chat, "renamed").known for chat in chats] == [1, 1]
    for chat in chats:
        report = shelf.add(chat + android("Mira: Bye", stamp="25/03/2026, 09:00"))
        assert (report.sessions, report.messages, report.revised) == (0, 1, 0)


@pytest.mark.parametrize(
    "later", ["Eva: At six <This message was edited>", "Eva: This message was deleted"]
)
def test_a_chat_is_still_itself_after_an_edit_or_a_deletion(shelf, later):
    opening = ["Mira: Hi"] * 4
    shelf.add(earlier := android(*opening, "Eva: At five"))
    assert shelf.add(android(*opening, later, "Mira: Ok")).sessions == 0
    assert shelf.add(earlier).known == 1
