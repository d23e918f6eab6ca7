import pytest

from tests.tasks.dispatch.warehouses import Warehouse


@pytest.fixture
def house(maxcompute, write_files):
    return Warehouse(maxcompute, write_files)
