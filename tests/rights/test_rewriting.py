import csv
import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from homeroom.campus.settings import Settings
from homeroom.campus.times import Kin
from homeroom.rights import survey
from homeroom.rights.mentions import mentions
from homeroom.rights.rewriting import rewritten


def without(path, person="s017"):
    pages = survey.pages_of(path, path.parent, Settings(), {})
    return rewritten(path, [survey.cut(page, survey.Request((person,), None), Kin()) for page in pages])


LINES = [
    "Export of 上课,,",
    "",
    "学号,温度,note",
    "S016,20.5,上课",
    "S017,333,课间",
    "",
    'S0170,21,"a,\nb"',
    's017,334,"c\nd"',
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk"])
@pytest.mark.parametrize(
    ("separator", "end", "name"), [(",", "\n", "t.csv"), (";", "\r\n", "t.csv.gz"), ("\t", "\r", "t.tsv")]
)
def test_text_loses_whole_records_and_no_other_byte(tmp_path, encoding, separator, end, name):
    def content(lines):
        text = "".join(line.replace(",", separator) + end for line in lines)
        return ("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding)

    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith("gz") else (bytes, bytes)
    (tmp_path / name).write_bytes(pack(content(LINES)))
    assert unpack(without(tmp_path / name)) == content([*LINES[:4], *LINES[5:7]])


@given(st.lists(st.tuples(st.sampled_from(["17", "017", "170", "1"]), st.text('17, ";\n', max_size=5)), min_size=1))
def test_what_stays_is_what_the_csv_module_reads_of_the_others(tmp_path_factory, rows):
    def content(rows):
        csv.writer(text := io.StringIO()).writerows([("pupil", "x", "note"), *((who, 17, f"n{n}") for who, n in rows)])
        return text.getvalue().encode()

    (path := tmp_path_factory.mktemp("t") / "t.csv").write_bytes(content(rows))
    assert without(path, "17") == content([row for row in rows if int(row[0]) != 17])


def test_a_device_named_after_them_is_theirs_unless_the_row_names_another(tmp_path):
    rows = ["device,pupil,x", "band-S017,,1", "band-S017,S016,2", "band-S0170,,3", "band-S017-b,S017-b,4"]
    (tmp_path / "t.csv").write_bytes("\n".join(rows).encode())
    kept = [rows[0], "band-erased,S016,2", rows[3], rows[4]]
    assert without(tmp_path / "t.csv").decode().split("\n") == kept


def test_a_short_number_is_not_looked_for_in_device_ids(tmp_path):
    (tmp_path / "t.csv").write_text("device,x\nsensor-17,1\n17,2\n")
    assert without(tmp_path / "t.csv", "17") == (tmp_path / "t.csv").read_bytes()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["S016", "S017", "S018"])])
def test_parquet_keeps_the_id_in_no_dictionary(tmp_path, band, dtype):
    rows = band(("S016", "S017", "S018")).cast({"pupil": dtype, "beats": pl.Float32})
    rows.write_parquet(tmp_path / "t.parquet", compression="uncompressed")
    content = without(tmp_path / "t.parquet")
    assert b"S017" not in content and "S017" not in str(pl.read_parquet_schema(content))
    kept = pl.read_parquet(content).cast({"pupil": pl.String})
    assert kept.equals(rows.cast({"pupil": pl.String}).filter(pl.col("pupil") != "S017"))


@pytest.mark.parametrize("inline", [False, True])
def test_a_workbook_loses_them_from_every_sheet_and_keeps_the_rest(tmp_path, inline):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"constant_memory": inline}) as book:
        for name in ("March", "April"):
            page = book.add_worksheet(name)
            page.write("A3", "Wristbands", book.add_format({"bold": True}))
            rows = [("pupil", "x", "note"), ("S016", 1, "ok"), ("S017", 333, "faint"), ("S018", 3, "ok")]
            for row, cells in enumerate(rows, 4):
                page.write_row(row, 1, cells)
            page.write_formula("C9", "=C6+C8", value=4)
        book.add_worksheet("About").write("A1", "Kept as it is")
    with zipfile.ZipFile(io.BytesIO(content := without(tmp_path / "t.xlsx"))) as archive:
        text = b"".join(map(archive.read, archive.namelist()))
    assert not any(gone in text for gone in (b"S017", b"faint", b">333<"))
    assert all(kept in text for kept in (b"Kept as it is", b"Wristbands", b"C6+C8", b"<b/>"))
    (tmp_path / "t.xlsx").write_bytes(content)
    pages = survey.pages_of(tmp_path / "t.xlsx", tmp_path, Settings(), {})
    assert [page.sheet.get("pupil").drop_nulls().to_list() for page in pages[:2]] == [["S016", "S018"]] * 2


def test_a_parquet_file_mentions_an_id_in_a_cell_or_in_the_name_of_a_column_of_numbers(tmp_path):
    frames = {"cell": {"x": [1.0], "who": ["band-S017"]}, "name": {"S017 pulse": [1.0]}, "neither": {"x": [1.0]}}
    for name, columns in frames.items():
        pl.DataFrame(columns).write_parquet(tmp_path / f"{name}.parquet")
    assert [mentions(tmp_path / f"{name}.parquet", ["s017"]) for name in frames] == [True, True, False]
