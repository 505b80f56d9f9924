"""Facts that only a whole file can prove. A cell may prove one or stop the reading, and never switches it."""

from datetime import UTC, datetime

import pytest
from campus.test_files import workbook

from homeroom.campus.table import TIME
from homeroom.errors import HomeroomError


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n1.250,1\n"2,5",1\n', "row 3, column 'x': '2,5' has a comma, and row 2, column 'x': '1.250' a point"),
        ("x;y\n1.250;2,5\n3.5;1\n", "row 2, column 'y': '2,5' has a comma, and row 3, column 'x': '3.5' a point"),
        ("x;y\n1.250;2\n", "row 2, column 'x': '1.250' may be a fraction or thousands"),
        ("time,x\n13/03/2026,1\n03/14/2026,1\n", "row 2.*has the day first, but .*row 3.*has the month first"),
        (
            "date,time,x\n2026-03-02,08:00,1\n2026-03-02,08:05,1\n2026-03-02 14:00,08:10,1\n",
            "row 4.*another time of day",
        ),
        ("time,x\n1772438400,1\n46083,1\n", "row 3.*spreadsheet's day"),
        ("id,x\nZoë,1\n".encode() + "Renée,2\n".encode("cp1252"), "line 2 is UTF-8, and line 3 is not"),
        ('pupil,x\n"S1,1\nS2,2\nS3,3\nS4",4\n', "row 2: a quotation mark opens a cell that swallows"),
        ("時間,溫度,二氧化碳\n2026-03-02,21,600\n".encode("big5"), "garbled.*`encoding`"),
    ],
)
def test_cells_that_disagree_stop_the_reading_and_are_named(load, content, message):
    with pytest.raises(HomeroomError, match=message):
        load(content)


def test_the_facts_are_listed_and_each_task_can_declare_them(load):
    found = load("Title\ntime;x\n13/03/2026;1.250\n14/03/2026;2,5\n".encode("utf-16"))
    facts = {"encoding": "utf-16", "separator": ";", "header_row": 2, "date_order": "day-first", "decimal": ","}
    assert found.schema.dialects == {"t": {fact: (value,) for fact, value in facts.items()}}
    told = load("a;b\ntime;x\n01/03/2026;1.250\n".encode("utf-16"), t=facts, decimal=".")
    assert told.tables["a"]["t"].frame.select("x", TIME).rows() == [(1250, datetime(2026, 3, 1, tzinfo=UTC))]


def test_an_address_proves_no_decimal_mark(read):
    assert read("ip,x\n192.168.100.200,1.250\n").frame["x"].to_list() == [1.25]


def test_each_cell_is_read_by_its_own_spelling(read):
    found = read("time,x\n2026/3/1,1\n02/03/26,1\n", date_order="day-first").frame[TIME]
    assert found.to_list() == [datetime(2026, 3, day, tzinfo=UTC) for day in (1, 2)]
    found = read("date,time,x\n2026-03-02,08:00,1\n2026-03-02 09:30,09:30,1\n2026-03-02,10:00,1\n").frame[TIME]
    assert found.dt.to_string("%H:%M").to_list() == ["08:00", "09:30", "10:00"]


def test_a_quotation_mark_inside_a_cell_is_text(read):
    table = read("id,x\n5'2\",1\nb,2\n6'1\",3\n")
    assert table.carried["id"].to_list() == ["5'2\"", "b", "6'1\""]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("pupil,sex,x\n" + "".join(f"{i},{'男女'[i % 2]},3\n" for i in range(50)), "gbk"),
        ("Größe,x\n" + "1,2\n" * 3000, "cp1252"),
        ("温度,二酸化炭素\n21,600\n", "cp932"),
    ],
    ids=["gbk", "cp1252", "cp932"],
)
def test_a_few_words_among_many_digits_tell_the_encoding(read, text, encoding):
    assert read(text.encode(encoding)).frame.equals(read(text).frame)


def test_a_workbooks_numbers_have_a_point_whatever_its_text_has(read):
    table = read({"a/t.xlsx": workbook([["x"], [1.125], ["2,5"]])}, decimal=",")
    assert table.frame["x"].to_list() == [1.125, 2.5]


def test_a_tag_that_the_schema_does_not_know_stops_the_reading(load, read):
    head = "time,host,metric,value\n2026-03-02 08:00,A,p,1\n"
    trained, both = load(head), head + "2026-03-02 08:01,B,p,2\n"
    assert len(read(both, known=trained, for_scoring=True)) == 2
    head, both = head.replace("host", "source"), both.replace("host", "source")
    with pytest.raises(HomeroomError, match=r"row 3, column 'source': 'B' differs.*`device`"):
        load(both, known=load(head), for_scoring=True)
    assert len(read(both, known=load(head), for_scoring=True, t={"device": "source"})) == 2
