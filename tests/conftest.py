from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Outside data, kept beside the checkout and never in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("no outside data beside the checkout")
    return folder
