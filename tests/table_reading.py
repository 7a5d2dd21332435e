"""Whole columns out of a `Table`, for the tests of files and of Dask."""

import operator

import numpy as np

from riskcert.data.table import Request


def chunks(table, **request):
    return table.fold(Request(**request), lambda chunk: [chunk], operator.add)


def numbers(table, name):
    return np.concatenate([c.numbers[name] for c in chunks(table, numbers=(name,))]).tolist()


def labels(table, name):
    columns = [chunk.labels[name] for chunk in chunks(table, labels=(name,))]
    return [column.levels[code] for column in columns for code in column.codes]
