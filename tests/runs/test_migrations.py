"""A schema's file, which a kit embeds, and a manifest of format 3, both as their release wrote them."""

from pathlib import Path

import polars as pl

from homeroom.campus.loading import load_table
from homeroom.campus.table import TIME
from homeroom.deploy.kit import PublicSchema, read_json
from homeroom.runs.manifest import read_manifest

STORED = Path(__file__).with_name("schema-format-1")


def test_a_stored_schema_gets_todays_units_and_keeps_its_settings():
    schema = read_json(STORED / "schema.json", PublicSchema, "")
    assert {name: (task.unit, task.identity) for name, task in schema.tasks.items()} == {
        "air": ("row", None),
        "band": ("person", "subject_id"),
        "tablet": ("person", "mac"),
        "watch": ("kept", None),
    }
    assert schema.settings.tasks["air"].columns["co2"].aliases == ("sensor.a101_co2",)
    assert PublicSchema.model_validate_json(schema.model_dump_json()) == schema


def test_a_stored_run_keeps_the_units_that_it_was_trained_with_and_reads_its_files_as_before():
    manifest = read_manifest(STORED)
    assert {task.unit for task in manifest.campus.tasks.values()} == {"row"} and manifest.deployed is None
    rows = pl.DataFrame({"date": "2026-03-03", "time": "09:30", "co2": [900], "Temperature (°F)": 68})
    table, _ = load_table(rows, manifest.campus.tasks["air"], manifest.settings)
    assert table.frame.select("co2", "temperature", pl.col(TIME).dt.to_string("%d %H:%M")).row(0) == (
        900,
        20,
        "03 09:30",
    )
