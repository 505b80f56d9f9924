import csv
import gzip
import io
import zipfile
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.cells import parse_number
from homeroom.campus.limits import LIMITS
from homeroom.campus.table import TIME
from homeroom.errors import HomeroomError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)
CLEAN = (
    "time,co2,温度,mode\n2026-03-20 08:00,1250,21.5,上课\n2026-03-20 08:05,,-3.25,课间\n2026-03-20 08:10,640,20,上课\n"
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "gbk": CLEAN.encode("gbk"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "minus sign in UTF-8": CLEAN.replace("-3", "−3"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250", '"1,250"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Readings of room 1\n\n" + CLEAN,
    "export details": "Device,A-17\nExported,2026-03-21\n\n" + CLEAN,
    "group names": "when,air,,\n" + CLEAN,
    "units": CLEAN.replace("mode\n", "mode\n,ppm,°C,\n"),
    "totals": CLEAN + "Total,1890,38.25,\n",
    "empty rows": CLEAN.replace("课间\n", "课间\n\n,,,\n  \n") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", ").replace("上课", '"上课"'),
    "unavailable": CLEAN.replace(",,", ",unavailable,"),
    "dash": CLEAN.replace(",,", ",-,"),
    "typed": CLEAN.replace("-3.25", "−3.25 °C").replace("640", "６４０"),
    "two exports joined": CLEAN.replace("课间\n", "课间\ntime,co2,温度,mode\n"),
    "pandas index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "R row numbers": "".join(f'"{i}",' * bool(i) + line + "\n" for i, line in enumerate(CLEAN.splitlines())),
}


def workbook(rows, corner=None):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("notes").write(0, 0, "About")
        page = book.add_worksheet("data")
        for at, row in enumerate(rows):
            page.write_row(at + 1, 1, row)
        if corner:
            page.write(*corner, 1)
    return out.getvalue()


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_reads_as_the_clean_file(read, content):
    frame = read(content).frame
    assert frame.select("co2", "温度", "mode").rows() == [
        (1250, 21.5, "上课"),
        (None, -3.25, "课间"),
        (640, 20, "上课"),
    ]
    assert frame.equals(read(CLEAN).frame)


def test_other_formats_read_as_the_clean_file(read):
    typed = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    typed.write_parquet(parquet := io.BytesIO())
    formats = {
        "csv.gz": gzip.compress(CLEAN.encode()),
        "TSV": CLEAN.replace(",", "\t"),
        "parquet": parquet.getvalue(),
        "xlsx": workbook([["A title"], [], typed.columns, *typed.rows()]),
    }
    for suffix, content in formats.items():
        assert read({f"a/t.{suffix}": content}).frame.equals(read(CLEAN).frame), suffix


def test_a_workbook_keeps_small_numbers_and_joins_date_and_time_cells(read):
    rows = [["date", "time", "x"], [datetime(2026, 3, 2), datetime(2026, 3, 2, 8, 30).time(), 1.25e-12]]
    assert read({"a/t.xlsx": workbook(rows)}).frame.select("x", TIME).rows() == [
        (1.25e-12, datetime(2026, 3, 2, 8, 30, tzinfo=UTC))
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "gbk"])
def test_a_degree_sign_survives(read, encoding):
    assert read("Temperature(°C),x\n21.5,1\n".encode(encoding), encoding=encoding).task.numbers[0].name[-3:] == "°C)"
    assert read("Temperature(°C),x\n21.5,1\n").task.numbers[0].name == "Temperature(°C)"


@pytest.mark.parametrize(
    "content",
    [
        "Alice,F,80\nBob,M,70\n",
        "Alice,F,80\nBob,M,absent\nCy,M,60\n",
        "Alice,F,\nBob,M,70\nCy,M,60\n",
        "Alice,F,N/A\nBob,M,70\n",
        "Alice,80\nBob,absent\nCy,60\n",
        "Alice,F,good\nBob,M,poor\nCy,F,poor\n",
        "Class 3\nAlice,F,80\nBob,M,70\n",
        "2026-03-02 08:00,on\n2026-03-02 08:05,off\n",
    ],
)
def test_a_row_never_becomes_the_header(load, content):
    with pytest.raises(HomeroomError, match=r"t\.csv.*(no header|no name above)"):
        load(content)


def test_a_value_may_equal_its_columns_name(read):
    assert read("time,motion\n2026-03-02,motion\n").frame["motion"].to_list() == ["motion"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", "time,x\n2026-03-02,\n", "no readings"),
        ("t.csv", "time,pupil\n2026-03-02,7\n", "no readings"),
        ("t.csv", "x,X\n1,2\n", "two columns"),
        ("t.csv", "x,y\n" + "1,2\n" * 60 + "1,2,3\n", "row 62: the cell '3'"),
        ("t.csv", 'x,y\n1,2\n3,"4\n5,6\n', "row 3: a quotation mark"),
        ("t.csv", 'x,y\n"1,250",2\n', "row 2, column 'x'.*decimal"),
        ("t.csv.gz", gzip.compress(b"x\n1\n" * 99)[:-9], "damaged"),
        ("t.parquet", "x\n1\n", "damaged"),
        ("t.xlsx", "x\n1\n", "damaged"),
        ("t.xlsx", workbook([["x"], [1]], corner=(1_000_000, 900)), "only 3 cells.*'AHQ1000001'"),
        ("t.csv", ",".join(f"x{i}" for i in range(1001)) + "\n", "limit of 1,000 columns"),
        ("t.csv", "x,y\n1," + "a" * 10_001 + "\n", "row 2, is over the limit of 10,000 characters"),
        ("t.csv", "x,y\n1," + "a" * 200_000 + "\n", "limit of 10,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_problem(load, name, content, message):
    with pytest.raises(HomeroomError, match=f"{name}.*{message}"):
        load({f"a/{name}": content})


def test_unpacked_size_and_rows_are_limited(load, monkeypatch):
    monkeypatch.setitem(LIMITS, "rows", 100)
    with pytest.raises(HomeroomError, match="100 rows"):
        load("x\n" + "1\n" * 101)
    monkeypatch.setitem(LIMITS, "bytes when unpacked", 1000)
    with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2000)
    for name, content in {"csv.gz": gzip.compress(b"x\n" + b"1" * 2000), "xlsx": book.getvalue()}.items():
        with pytest.raises(HomeroomError, match="bytes when unpacked"):
            load({f"a/t.{name}": content})


def test_the_decimal_setting_settles_an_ambiguous_number(read):
    assert [read('x,y\n"1,250",2\n', decimal=mark).numbers[0, 0] for mark in ",."] == [1.25, 1250]


@seeded
@given(st.floats(-1e9, 1e9), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]), st.booleans())
def test_numbers_are_read_as_python_formats_them(number, digits, marks, grouped):
    plain = f"{number:.{digits}f}"
    spelt = (f"{number:,.{digits}f}" if grouped else plain).translate(str.maketrans(",.", marks))
    assert parse_number(spelt, marks[1]) == float(plain)


@seeded
@given(
    st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('ab,;"\n\t温')), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, separator, encoding):
    csv.writer(out := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [("x", "id"), *((x, f"k{text}") for x, text in rows)]
    )
    table = read(out.getvalue().encode(encoding))
    assert list(zip(table.frame["x"], table.carried["id"], strict=True)) == [(x, f"k{text}") for x, text in rows]


PIECES = [*',,,,;\n\n\n"\t -.:/', "time", "date", "hour", "x", "label", "pupil", "entity_id", "state", "1", "0", "13"]
PIECES += ["1e999", "nan", "on", "2026-03-02", "01/02/03", "08:30", "Total", "#group", "%", "\0", "年", "1772438400"]


@settings(seeded, max_examples=400)
@given(
    st.sampled_from(["", "time,x\n", "date,hour,x\n", "entity_id,state,time\n", "pupil,x,label\n"]),
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.booleans(),
)
def test_any_text_gives_a_table_or_a_message(load, header, body, for_scoring):
    with suppress(HomeroomError):
        load(header + body, for_scoring=for_scoring, timezone="Europe/Berlin")


@pytest.mark.parametrize("word", ["男", "温度", "湿度", "A班", "A室", "CO2浓度", "t(°C)", "t(℃)"])
def test_a_little_chinese_in_gbk_is_recognised(read, word):
    assert read(f"x,id\n1,{word}\n".encode("gbk")).carried["id"].to_list() == [word]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("word", ["Größe", "INFORMAÇÃO", "ação", "créé", "sää", "é", "°C", "µg/m³", "Zoë"])
def test_a_little_of_a_western_language_is_not_chinese(read, word, encoding):
    assert read(f"x,id\n1,{word}\n".encode(encoding)).carried["id"].to_list() == [word]


@pytest.mark.parametrize("word", ["Ω", "μ", "да", "Łoś", "ıs", "女"])
def test_a_little_utf_8_stays_utf_8(read, word):
    assert read(f"x,id\n1,{word}\n").carried["id"].to_list() == [word]


@pytest.mark.parametrize(
    "files",
    [
        {"a/t.csv": "Alice,F,good\nBob,M,poor\nCy,M,poor\n"},
        {"a/t.csv": "Alice,absent\nBob,70\nCy,60\n"},
        {"a/t.csv": "Alice,NA\nBob,70\nCy,60\n"},
        {"a/t.csv": "Alice,yes\nBob,no\nCy,no\n"},
        {"a/t/1.csv": "Alice,good\nBob,poor\n", "a/t/2.csv": "Alice,good\nBob,fair\n"},
        {"a/t.csv": "Alice,ill\nBob,70\n", "b/t.csv": "who,mark\nCy,60\n", "c/t.csv": "who,mark\nDi,50\n"},
    ],
)
def test_a_first_row_of_words_that_may_be_data_is_refused(load, files):
    with pytest.raises(HomeroomError, match=r"a.t.*\.csv may have no header.*'Alice'.*`columns`"):
        load(files)


def test_a_header_above_words_is_proved_by_a_role_the_settings_or_another_room(load):
    words = "colour,shape\nred,round\nblue,square\n"
    declared = load(words, t={"columns": {"shape": {"type": "category"}}})
    assert load({"a/t.csv": words, "b/t.csv": words}).schema.tasks == declared.schema.tasks
    assert load(words, known=declared).schema.tasks["t"].feature_names == ["colour", "shape"]
    assert load("pupil,shape\nAl,round\nBo,square\n").schema.tasks["t"].feature_names == ["shape"]
    assert load("motion\non\noff\n").schema.tasks["t"].feature_names == ["motion"]


def test_files_without_times_keep_every_row_and_an_overlap_is_noted(load):
    def files(*spans):
        return {f"a/t/{i}.csv": "x\n" + "".join(f"{x}\n" for x in span) for i, span in enumerate(spans)}

    overlapping = load(files(range(60), range(30, 90)), t={})
    assert len(overlapping.tables["a"]["t"]) == 120
    assert ["1.csv starts with rows that" in note.text for note in overlapping.notes] == [True]
    assert not load(files(range(60), range(60, 90)), t={}).notes
    assert not load(files([0, 1] * 30, [0, 1] * 30), t={}).notes
