import json

import polars as pl
import pytest

from riskcert.cli import run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `riskcert gate` on columns saved to a file. Gives its JSON, or else its error."""
    monkeypatch.chdir(tmp_path)

    def gate(columns, options, name="holdout.parquet"):
        frame = pl.DataFrame(columns)
        (frame.write_csv if name.endswith(".csv") else frame.write_parquet)(name)
        code = run(["gate", name, *options.split(), "--json"])
        printed = capsys.readouterr()
        return printed.err if code == 2 else json.loads(printed.out)

    return gate
