"""Written forms as they are said, and the cuts that must leave them whole."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voice.speech.clauses import next_cut, words
from voice.speech.spoken import spans, spoken

SAID = {
    "en": """
Her number is 2125550187. | Her number is two one two, five five five, zero one eight seven.
(212) 555-0187 | two one two, five five five, zero one eight seven
+44 20 7946 0958 | plus four four, two zero, seven nine four six, zero nine five eight
Try 555-0187. | Try five five five, zero one eight seven.
Call 911, PIN 4821 | Call nine one one, PIN four eight two one
$12.50, £1.01 or €0.99 | 12 dollars and 50 cents, one pound and one penny or 99 cents
$1,200.00 and $2.5 million | 1,200 dollars and 2.5 million dollars
$10-$15/month, $40k, -$3 | 10 to 15 dollars per month, 40 thousand dollars, minus 3 dollars
at 7:00, 7:05 or 19:30. | at 7 o'clock, 7 oh 5 or 19 30.
9:00 a.m. sharp, or 5pm | 9 AM sharp, or 5 PM
9-11 am or 1:15–2:00 p.m. | 9 to 11 AM or 1 15 to 2 PM.
5-10 days at 30 km/h | 5 to 10 days at 30 kilometres an hour
-5 °C, 1 kg, 2.5mg, 10–20% | minus 5 degrees Celsius, one kilogram, 2.5 milligrams, 10 to 20 percent
3/4 full, 1 1/2 cups, 2½ | 3 quarters full, 1 and a half cups, 2 and a half
1/2 tsp and ¾ lb | half a teaspoon and 3 quarters of a pound
1-800 people | 1 to 800 people
500-1000 people | 500 to 1000 people
See https://www.example.com/a-b?x=1. | See example dot com slash a dash b.
jo_b@example.org | jo underscore b at example dot org
1204 Elm St., Apt. 4 | 12 oh 4 Elm Street, Apartment 4
Troy, NY 12180 | Troy, New York one two one eight zero
Visit St. Paul with Dr. Lee on Oak Dr. | Visit Saint Paul with Doctor Lee on Oak Drive.
Capt. Ng, No. 5, Feb. 2, 1998 | Captain Ng, number 5, February second, nineteen ninety-eight
Monday 3 May, in 1984 | Monday the third of May, in nineteen eighty-four
2027-03-01 | the first of March, twenty twenty-seven
7.30pm, 7.05 a.m. or 7.00-9.30pm | 7 30 PM, 7 oh 5 AM or 7 o'clock to 9 30 PM
00:15, 00:05 or 00:00 | 12 15 AM, 12 oh 5 AM or midnight
1-800-FLOWERS | one, eight zero zero, FLOWERS
888-GOT-JUNK or 212-555-HELP | eight eight eight, GOT JUNK or two one two, five five five, HELP
3/14/2026 | the fourteenth of March, twenty twenty-six
14-03-2026 | the fourteenth of March, twenty twenty-six
3/4/2027 | 3, 4, twenty twenty-seven
Open Mon-Fri. | Open Monday to Friday.
Tues.–Thurs, Sat - Sun, Jan-March | Tuesday to Thursday, Saturday to Sunday, January to March
Mar 3-Apr 5 | March third to April fifth
$1,500/mo, 5%/yr | 1,500 dollars per month, 5 percent per year
3 times/wk, $2/sq ft | 3 times per week, 2 dollars per square foot
$5/user/mo | 5 dollars per user per month
ext. 12 or Ext 4021 | extension 12 or extension four zero two one
555-0187 x12 | five five five, zero one eight seven extension 12
dial 911 or 112 | dial nine one one or one one two
Call 999 in the UK, 112 in Spain | Call nine nine nine in the UK, one one two in Spain
Call 911, 200 people are here | Call nine one one, 200 people are here
Ave. NW and Main St. SE. | Avenue Northwest and Main Street Southeast.
12 N. Oak Rd or 120 SW Elm Ave | 12 North Oak Road or 1 20 Southwest Elm Avenue
St. Louis, MO | Saint Louis, Missouri
MO. | Missouri.
Salem, OR 97301 | Salem, Oregon nine seven three zero one
CA$25, US$1 or A$2m | 25 Canadian dollars, one US dollar or 2 million Australian dollars
""",
    "de": """
am 3. Mai um 8:30 Uhr | am dritten Mai um 8 Uhr 30
der 2. Stock, z. B. 4,50 € | der zweite Stock, zum Beispiel 4 Euro und 50 Cent
bis 01.02.2027, 1:00 Uhr | bis ersten Februar 2027, ein Uhr
Mo-Fr ab 7.30 Uhr | Montag bis Freitag ab 7 Uhr 30
030 123456 | null drei null, eins zwei drei vier fünf sechs
""",
    "fr": "à 8 h 30, 1 200 € | à 8 heures 30, 1 200 euros",
    "es": "a las 8:15, 3-4 km | a las 8 y 15, 3 a 4 kilómetros",
}


@pytest.mark.parametrize(
    ("language", "line"), [(key, line) for key in SAID for line in SAID[key].strip().splitlines()]
)
def test_written_forms_are_said_as_people_say_them(language, line):
    written, said = line.split(" | ")
    assert spoken(written, language) == said


@pytest.mark.parametrize(
    "text",
    [
        "1,234,567 or 1 000 000 or 7006652 or 3000000000",
        "3.14159265 and 0.0012345, version 1.2.3",
        "COVID-19, an F-16, 5G and the 1990s",
        "10 - 5 is 5, and 10-5=5",
        "on 3/4, or 13/14/2027, and/or 50/50",
        "7.30 is more than 7.05, and 7.30 amps",
        "OK, OR else. Thanks, Sam, OK? Jo Lee, MD, knows his MO.",
        "a 500-CALORIE meal and an 800-Meter race",
        "Mon-Wed-Fri, Jan-Marc, sun-dried, day/mo/yr",
        "the next 12, a NW wind, 12 E Street",
        "00:15 remaining",
        "I am 5 in May. May I? Ask Jan. No. Stop.",
        "a 3:1 ratio, 2 men, 1500 guests",
        "The number of guests is 250.",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert spoken(text, "en") == text


def test_round_the_clock_is_no_date_or_rate():
    assert spoken("open 24/7", "en") == "open 24 7"


def test_a_language_without_words_for_them_keeps_its_written_forms():
    assert spoken("8:00, 5 km", "it") == spoken("8:00, 5 km", "multi") == "8:00, 5 km"


PARTS = [*"0129 .,:/-+$€%½()", "2027", "pm", "km", "May", "St", "www.", "am ", "٣", "²"]


@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join), st.sampled_from([*SAID]))
def test_the_written_text_is_never_lost(text, language):
    assert "".join(written for written, _ in spans(text, language)) == text
    assert "".join(word for word, _ in words(text, language)) == text.rstrip()


def test_a_word_is_placed_by_how_long_it_takes_to_say():
    places = dict(words("Pay $1.01 now", "en"))
    assert places[" now"] > 0.9 > dict(words("Pay them now", "en"))[" now"]


@pytest.mark.parametrize(
    ("language", "pieces"),
    [
        ("en", ["Cpl. Diaz and Gov. Lee meet on Mar. 5 in room No. 2 at noon.", " Go."]),
        ("en", ["Acme Inc. is on Elm Ave. near Pkwy. Nine.", " Go."]),
        ("en", ["See https://example.org/a,b?c=1!d now!", " Go."]),
        ("en", ["No.", " Ask Jan.", " It is 5.", " Go."]),
        ("en", ["Wir sehen uns am 3. Mai.", " Gut."]),
        ("de", ["Ihr 80. Geburtstag ist z. B. ca. Mitte Mai.", " Gut."]),
    ],
)
def test_streamed_text_is_cut_only_between_sentences(language, pieces):
    cut, text = [], ""
    for character in "".join(pieces):
        text += character
        if at := next_cut(text, first=True, language=language):
            cut, text = [*cut, text[:at]], text[at:]
    assert [*cut, text] == pieces
