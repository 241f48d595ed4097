"""The data that `general-3` was meta-trained on. The held-out suite has none of it.

Each function gives all examples of a data set in a fixed random order, and is cached, so that tasks share its memory.
"""

from functools import cache

import numpy as np
import torch
from torch.nn import functional

from problems.data.cifar import CIFAR10
from problems.data.sources import load
from problems.suites import images, tables, text
from problems.suites.task import Data, Split, split

# Tables of the Rdatasets collection, with their targets.
CLASS_TABLES = {
    "modeldata/attrition": "Attrition",
    "modeldata/credit_data": "Status",
    "modeldata/hpc_data": "class",
    "modeldata/leaf_id_flavia": "species",
    "modeldata/mlc_churn": "churn",
    "openintro/email": "spam",
    "DAAG/nassCDS": "injSeverity",
}
NUMBER_TABLES = {
    "modeldata/ames": "Sale_Price",
    "modeldata/Chicago": "ridership",
    "modeldata/deliveries": "time_to_delivery",
    "modeldata/hotel_rates": "avg_price_per_room",
    "modeldata/stackoverflow": "Salary",
    "mosaicData/SaratogaHouses": "price",
    "Ecdat/Computers": "price",
}
MLBENCH_TABLES = {  # with their targets and sizes
    "DNA": ("Class", 3186),
    "LetterRecognition": ("lettr", 20_000),
    "Satellite": ("classes", 6435),
}
ID_TABLES = {  # with their targets, and then the columns to embed
    "mlmRev/Chem97": ("score", "school", "lea", "gender", "age", "gcsescore"),
    "mlmRev/star": ("math", "id", "tch", "sch", "gr", "ses", "eth"),
    "stevedata/gss_wages": ("realrinc", "occ10", "year", "age", "wrkstat", "gender", "educcat"),
    "stevedata/eq_passengercars": ("value", "country", "category", "year"),
    "modeldata/hotel_rates": ("avg_price_per_room", "agent", "country", "arrival_date_num", "lead_time", "adults"),
    "mosaicData/Birthdays": ("births", "date", "state"),
    "DAAG/nassCDS": ("injSeverity", "caseid", "dvcat", "seatbelt", "ageOFocc", "yearVeh"),
}
TEXTS = {
    "definitions": text.definitions,
    "spellings": text.spellings,
    "topics by words": text.topics_by_words,
    "topics by tokens": text.topics_by_tokens,
}

_MOST_CATEGORIES = 40  # A column with more is left out, unless it is embedded.
_MOST_IMAGES = 30_000


@cache
def table(name: str) -> Split:
    """Reads a table with standardized inputs. Its targets are classes, or else standardized numbers."""
    if name in MLBENCH_TABLES:
        target, size = MLBENCH_TABLES[name]
        return tables.mlbench(name, target, [size, 0, 0]).training
    frame = tables.rdataset(*name.split("/"))
    frame = frame.loc[:, frame.isna().mean() < 0.2].dropna()
    targets = frame.pop((CLASS_TABLES | NUMBER_TABLES)[name])
    numbers = frame.select_dtypes("number")
    kept = [
        key for key, count in frame.nunique().items() if count > 1 and (key in numbers or count <= _MOST_CATEGORIES)
    ]
    targets = tables.codes_of(targets) if name in CLASS_TABLES else tables.standardized(targets.to_numpy()[:, None])
    return _shuffled(tables.features_of(frame[kept]), targets)


@cache
def id_table(name: str) -> Split:
    """Reads a table's columns as ids. Its targets are their quantiles, from 0 to 1."""
    frame = tables.rdataset(*name.split("/"))[list(ID_TABLES[name])].dropna()
    quantiles = frame.pop(ID_TABLES[name][0]).rank(pct=True).to_numpy()
    return _shuffled(tables.ids_of(frame), quantiles)


@cache
def pictures(name: str) -> Split:
    """Reads `digits`, `fashion`, `small fashion` of 14×14 pixels, or `cifar` of 16×16."""
    if name == "digits":
        return _joined(images.digits())
    if name == "fashion":
        return _joined(images.fashion(_MOST_IMAGES))
    if name == "small fashion":
        pixels, labels = pictures("fashion")
    else:
        colours, classes = map(np.concatenate, zip(*load(CIFAR10).values(), strict=True))
        pixels, labels = _shuffled(colours.transpose(0, 3, 1, 2) / 128 - 1, classes)
    return Split(functional.avg_pool2d(pixels, 2).contiguous(), labels)


@cache
def texts(name: str) -> Split:
    """Reads one of the `TEXTS`."""
    return _joined(TEXTS[name]())


def _shuffled(inputs: np.ndarray, targets: np.ndarray) -> Split:
    return split(inputs, targets, [len(inputs), 0, 0]).training


def _joined(data: Data) -> Split:
    return Split(*map(torch.cat, zip(*data, strict=True)))
