"""Every test runs in a fresh folder, outside any launcher."""

import os

import pytest

pytest.register_assert_rewrite("kit")

OURS = ("WDS_", "RANK", "WORLD_SIZE", "HOROVOD_", "OMPI_", "PMI_", "SLURM_", "WORKER", "NUM_WORK")


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(OURS):
            monkeypatch.delenv(name)
