import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.table import DEVICE, PERSON

HISTORY = "entity_id,state,last_changed\n"
INFLUX = """#group,false,false,true,false,false,true,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string
#default,mean,,,,,,,
,result,table,_start,_time,_value,_field,_measurement,host
"""


def influx(*readings):
    return INFLUX + "".join(
        f",,0,2026-03-02T00:00:00Z,2026-03-02T08:0{m}:00Z,{v},{f},air,{h}\n" for m, v, f, h in readings
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.dictionaries(st.tuples(st.integers(0, 200), st.sampled_from("pq")), st.integers(0, 9), min_size=1))
def test_pivoting_agrees_with_pandas(read, readings):
    lines = [f"{name},{value},{1772438400 + 60 * minute}\n" for (minute, name), value in readings.items()]
    table = read(HISTORY + "".join(lines), t={"hold_minutes": 30})
    fresh = pd.Series(readings, dtype=float).unstack().sort_index()
    np.testing.assert_array_equal(table.fresh.numbers, fresh)
    np.testing.assert_array_equal(table.numbers, fresh.reindex(range(201)).ffill(limit=30).loc[fresh.index])


def test_holding_crosses_files_and_ends_when_a_sensor_is_unavailable(read):
    one = "door,open,2026-03-02T08:00Z\nx,1,2026-03-02T08:00Z\nx,2,2026-03-02T08:01Z\n"
    two = "x,2,2026-03-02T08:01Z\nx,unavailable,2026-03-02T08:02Z\ndoor,shut,2026-03-02T08:03Z\n"
    table = read({"a/t/1.csv": HISTORY + one, "a/t/2.csv": HISTORY + two})
    assert table.frame.select("x", "door").rows() == [(1, "open"), (2, "open"), (None, "open"), (None, "shut")]
    assert table.take(np.array([1, 3])).fresh.frame["door"].to_list() == [None, "shut"]


def test_a_varying_tag_separates_series_also_in_a_file_with_one(load, read):
    trained = load(influx((0, 1, "p", "A"), (0, 2, "p", "B")) + "\n" + influx((1, 3, "q", "A")))
    assert trained.tables["a"]["t"].frame.select("p", "q", DEVICE).rows() == [
        (1, None, "A"),
        (2, None, "B"),
        (1, 3, "A"),
    ]
    assert read(influx((5, 4, "p", "B")), known=trained, for_scoring=True).frame[DEVICE].to_list() == ["B"]
    assert len(read(INFLUX, known=trained, for_scoring=True)) == 0


def test_a_value_is_never_held_from_one_pupil_to_another(read):
    table = read("time,pupil,metric,value\n2026-03-02 08:00,1,p,5\n2026-03-02 08:01,2.0,q,6\n2026-03-02 08:02,2,p,7\n")
    assert table.frame.select(PERSON, "p", "q").rows() == [("1", 5, None), ("2", None, 6), ("2", 7, 6)]


def test_aliases_join_the_entities_of_different_rooms(load):
    files = {f"{room}/t.csv": f"{HISTORY}sensor.{room}_co2,800,2026-03-02T08:00Z\n" for room in "ab"}
    campus = load(files, t={"columns": {"co2": {"aliases": ["sensor.a_co2", "sensor.b_co2"]}}})
    assert campus.schema.tasks["t"].feature_names == ["co2"]
