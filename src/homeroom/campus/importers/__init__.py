"""Campuses made from public data sets in their original layouts, or from one table of all rooms."""

from homeroom.campus.importers.datasets import DATASETS, import_dataset
from homeroom.campus.importers.room_column import import_table
from homeroom.campus.importers.source import Imported

__all__ = ["DATASETS", "Imported", "import_dataset", "import_table"]
