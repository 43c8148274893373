import pytest


@pytest.fixture
def config_path(tmp_path):
    """A valid config whose sources are empty."""
    (tmp_path / "log.csv").touch()
    path = tmp_path / "cobra.yaml"
    path.write_text(
        "name: shop\nevents: {path: log.csv, user: u, item: i, time: t}\n"
        "items: {path: log.csv, id: i, text: title, exclude: [00123, NO, 7.0]}"
    )
    return path
