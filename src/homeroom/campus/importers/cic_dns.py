"""CIC-Bell-DNS-EXF-2021: features of DNS queries, in captures of normal traffic and of exfiltration."""

from pathlib import Path

import polars as pl

from homeroom.campus.files import read_sheet
from homeroom.campus.importers.dealing import SERIES
from homeroom.campus.importers.source import CSV, Dataset, number
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError

CLASSES = {"benign": 0, "attacks": 1}
# Left out: `timestamp`, since each class was captured at its own time, and `sld` and `longest_word`, which are
# pieces of the name asked for and so spell out the attacker's domain.
NUMBERS = ("FQDN_count", "subdomain_length", "upper", "lower", "numeric", "entropy", "special", "len", "subdomain")
PARTS = {"labels": "parts", "labels_max": "parts_max", "labels_average": "parts_average"}  # of a name, not classes


def read(path: Path) -> tuple[str, pl.DataFrame]:
    # The nearest folder decides: both classes lie under folders such as Attack_Light_Benign.
    folders = [folder.name.lower() for folder in (*path.parents, *path.resolve().parents)]
    if (folder := next((name for name in folders if name in CLASSES), None)) is None:
        raise HomeroomError(f"{path} has no class. Keep it in a folder called Benign or Attacks, as it was downloaded.")
    sheet = read_sheet(path, Settings())
    rows = pl.DataFrame({PARTS.get(name, name): number(sheet, name) for name in (*NUMBERS, *PARTS)})
    capture = f"{folder}/{path.name.removesuffix('.gz')}/{len(rows)}"  # the same for a second copy of the file
    return "dns", rows.with_columns(pl.lit(CLASSES[folder]).alias("label"), pl.lit(capture).alias(SERIES))


CIC_DNS = Dataset(
    credit="CIC-Bell-DNS-EXF-2021 (Mahdavifar et al. 2021)",
    labels="`label` is the authors': 1 for every query in a capture under Attacks, 0 under Benign",
    pattern=r"^stateless_features.*" + CSV,
    expected="its stateless_features-*.csv files",
    read=read,
    settings={"dns": 'label = "label"'},
    hold_out_series=True,
    labelled_series=True,
)
