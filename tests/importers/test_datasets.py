"""Each set's layout, with its traps, around made-up values."""

import datetime
import gzip
import io
import tarfile

import numpy as np
import polars as pl
import pytest

from homeroom.campus.importers import import_dataset
from homeroom.campus.loading import find_settings, load_campus
from homeroom.errors import HomeroomError

LUMOS = (
    "run_num,seq_num,abstractSignalStr,latitude,longitude,movingSpeed,compassDirection,nrStatus,lte_rssi,lte_rsrp,"
    "lte_rsrq,lte_rssnr,nr_ssRsrp,nr_ssRsrq,nr_ssSinr,Throughput,mobility_mode,trajectory_direction,tower_id"
)
DNS = (
    "timestamp,FQDN_count,subdomain_length,upper,lower,numeric,entropy,special,labels,labels_max,labels_average,"
    "longest_word,sld,len,subdomain"
)
SUTD = (
    "Time,NR-ARFCN,PCI,_oid,RSRP,RSRQ,SINR,PDSCH_MCS,PUSCH_MCS,PDSCH PRBs,PUSCH PRBs,throughput_DL,C-RNTI,"
    "Corridor_tag,lab_anom,lab_bs,lab_inf,lab_1rr,Label"
)


def write(path, header, lines, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = "\n".join([header, *lines, ""]).encode(encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write_lumos(path, runs=9, seconds=20, throughput=None):
    lines = (
        f"{run},{s}.0,2,45,-93,1.5,90,CONNECTED,-60.0,-90,-9.0,2147483647.0,,-11.0,8.0,{throughput or s},walking,CW,7"
        for run in range(runs)
        for s in range(seconds)
    )
    return write(path, LUMOS, lines)


def write_capture(folder, name, rows=100):
    attack = folder.name == "Attacks"
    lines = (
        f"2020-11-2{2 + attack} 01:00:00,{20 + attack},7,0,9,{n},2.1,6,6,7,3.2,{n or 'word'},x,11,1"
        for n in range(rows)
    )
    return write(folder / f"stateless_features-{name}.pcap.csv", DNS, lines)


def load(imported, task):
    """The task as the product sees it, and all rooms' training and test rows."""
    settings = find_settings(imported.train)
    schema = load_campus(imported.train, settings).schema
    assert tuple(load_campus(imported.test, settings, known=schema, for_scoring=True).tables) == imported.rooms
    train, test = (
        pl.concat(
            pl.read_csv(folder / room / f"{task}.csv", try_parse_dates=True).with_columns(room=pl.lit(room))
            for room in imported.rooms
        )
        for folder in (imported.train, imported.test)
    )
    assert (len(train), len(test)) == (imported.train_rows, imported.test_rows)
    return schema.tasks[task], train, test


def test_lumos_holds_out_whole_runs_and_reads_its_missing_value(tmp_path):
    file = write_lumos(tmp_path / "lumos.csv")
    task, train, test = load(import_dataset("lumos5g", [file, file], tmp_path / "out"), "link")
    assert task.kind == "regression" and "tower" in [category.name for category in task.categories]
    assert (len(train), len(test)) == (120, 60) and not set(train["run"]) & set(test["run"])
    assert train["lte_rssnr"].count() == 0 and list(test["label"][:20]) == list(range(20))


def test_lumos_traces_become_windows_in_megabits(tmp_path):
    with tarfile.open(tmp_path / "traces.tar.gz", "w:gz") as archive:
        for run in range(6):
            log, member = "".join(f"{s}.0 {s / 8}\n" for s in range(14)).encode(), tarfile.TarInfo(f"../{run}.log")
            member.size = len(log)
            archive.addfile(member, io.BytesIO(log))
    _, train, _ = load(import_dataset("lumos5g", [tmp_path], tmp_path / "out"), "throughput")
    assert train.drop("run", "room").rows() == [(0, 1, 2, 3, 4, 5), (6, 7, 8, 9, 10, 11)] * 3


def test_mobile_reads_gbk_and_both_dates_and_changes_exactly_the_rows_it_labels(tmp_path):
    hours = [datetime.datetime(2018, 3, 15) + datetime.timedelta(hours=n) for n in range(600)]
    rng = np.random.default_rng(0)
    truth = {(cell, time): tuple(rng.uniform(1, 2, 2).round(4)) for cell in (1, 2, 3) for time in hours}
    lines = [
        f"{f'2018/3/{t.day}' if t.month == 3 else f'018-04-{t.day:02}'},{t.hour}:00:00,{cell},{up},{down}"
        for (cell, t), (up, down) in truth.items()
    ]
    lines += [*lines[-40:], "2018/4/20,0:00:00,1,,"]
    file = write(
        tmp_path / "traffic.csv", "日期,时间,小区编号,上行业务量GB,下行业务量GB", rng.permutation(lines), "gbk"
    )
    imported = import_dataset("mobile", [file], tmp_path / "out")
    task, train, test = load(imported, "traffic")
    assert [number.name for number in task.numbers] == ["download", "upload"] and "label" not in train.columns
    assert train["time"].max() < test["time"].min() and test["time"].max() == hours[-1]
    assert "dropped 40 repeated rows of 'traffic'" in imported.notes
    changed = [truth[cell, time] != (up, down) for time, cell, up, down, *_ in test.rows()]
    assert changed == list(test["label"]) and 0.04 <= np.mean(changed) <= 0.05
    assert set(test["incident"]) == {None, "surge", "exfiltration", "outage"}
    assert load(import_dataset("mobile", [file], tmp_path / "same"), "traffic")[2].equals(test)
    assert not load(import_dataset("mobile", [file], tmp_path / "other", seed=1), "traffic")[2].equals(test)


def test_mobile_drops_the_labels_that_a_detector_made(tmp_path):
    header = (
        "time,avg_user,base_id,community_id,upward_throughput,downward_throughput,avg_activate_users,avg_user_label"
    )
    lines = (f"2021-08-{1 + n // 24:02} {n % 24:02}:00,9.5,1,26,100,900,1.5,1.0" for n in range(300))
    file = write(tmp_path / "cells.csv.gz", header, lines)
    task, _, test = load(import_dataset("mobile", [file], tmp_path / "out", rooms=1), "usage")
    assert [number.name for number in task.numbers] == ["active_users", "download", "upload", "users"]
    assert test["label"].sum() == 5


def test_dns_takes_its_class_from_the_nearest_folder_and_nothing_else_gives_it_away(tmp_path):
    root = tmp_path / "Benign" / "Attack_Light_Benign"
    write_capture(root / "Benign", "light_benign", 600)
    for number in range(6):
        write_capture(root / "Attacks", f"light_{number}")
    write(root / "Attacks" / "stateful_features-light_0.pcap.csv", "rr,ttl", ["1,2"])
    imported = import_dataset("cic-bell-dns", [root], tmp_path / "out")
    task, train, test = load(imported, "dns")
    assert not {"timestamp", "sld", "longest_word"} & set(train.columns) and len(task.numbers) == 12
    for rows in (train, test):
        assert (rows["label"] == rows["FQDN_count"] - 20).all() and rows.n_unique(["room", "label"]) == 6
        assert rows["label"].rle_id().max() > 50
    assert train.filter(label=0)["numeric"].max() < test.filter(label=0)["numeric"].min()
    assert "stateful" in imported.notes[-1]


def test_sutd_keeps_its_authors_labels_and_drops_what_gives_them_away(tmp_path):
    lines = [
        f"2022-10-04 15:{n // 60:02}:{n % 60:02}.917,628416,17,1,{-80 - 20 * (n % 2)},-10.5,17.1,,12.0,128.0,4.0,2376,"
        f"13853,{n % 2},{n % 2},0,{n % 2},0,{8 * (n % 2)}"
        for n in range(100)
    ]
    files = [write(tmp_path / f"Lvl{level}_Anomaly_label.csv.gz", SUTD, lines) for level in range(4)]
    imported = import_dataset("sutd-5g", files, tmp_path / "out")
    task, train, test = load(imported, "link")
    assert {number.name for number in task.numbers} == set(SUTD.split(",")[4:12]) and not task.categories
    assert (test["label"] == (test["RSRP"] == -100)).all() and train["time"].max() < test["time"].min()
    assert "FCC Lab" in (imported.train / "homeroom.toml").read_text()


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("lumos", lambda folder: folder, "Choose one of 'lumos5g'"),
        ("lumos5g", lambda folder: folder / "absent.csv", "absent.csv does not exist"),
        ("lumos5g", lambda folder: folder, "Found nothing to import"),
        ("lumos5g", lambda folder: write_lumos(folder / "a.csv", throughput="fast"), "a.csv, row 2.*not a number"),
        ("lumos5g", lambda folder: write_lumos(folder / "a.csv", runs=1, seconds=3), "a.csv.*fewer rooms"),
        ("lumos5g", lambda folder: write_lumos(folder / "a.csv", runs=0), "a.csv.*no readings"),
        ("lumos5g", lambda folder: write(folder / "a.tar.gz", "text", []), "a.tar.gz is not an archive"),
        ("sutd-5g", lambda folder: write_lumos(folder / "a.csv"), "a.csv has no column 'lab_anom'"),
        ("mobile", lambda folder: write(folder / "a.csv", "日期,小区编号,upload,download", ["soon,1,1,1"]), "a.csv"),
        ("cic-bell-dns", lambda folder: write_capture(folder, "a"), "called Benign or Attacks"),
        ("cic-bell-dns", lambda folder: write_capture(folder / "Attacks", "a"), "only one class"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, name, make, message):
    (tmp_path / "in").mkdir()
    with pytest.raises(HomeroomError, match=message):
        import_dataset(name, [make(tmp_path / "in")], tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_used_folder_is_refused(tmp_path):
    with pytest.raises(HomeroomError, match="already exists"):
        import_dataset("lumos5g", [write_lumos(tmp_path / "a.csv")], tmp_path)
