from tests.steward.conftest import dataset  # noqa: F401
