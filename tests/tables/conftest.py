import pytest

from riskcert.io.tables import blocks, parquet, source, store


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["kept", "streamed"])
def _either_size(request, monkeypatch):
    """Run a test as it is, and with limits so low that a few rows stream and spill."""
    if request.param == "streamed":
        monkeypatch.setattr(source, "SMALL_CELLS", 0)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 90)
        monkeypatch.setattr(parquet, "PIECE_ROWS", 16)
        monkeypatch.setattr(store, "MEMORY_BYTES", 0)
        monkeypatch.setattr(store, "BUCKET_CELLS", 40)
