import asyncio
import os
from pathlib import Path

import pytest

from noctule import InputError
from noctule.console.service.worker import Worker


def halfway(progress):
    print("not a message")
    progress(0.5)
    return os.getpid()


def test_a_worker_passes_on_progress_and_errors_and_outlives_a_crash(tmp_path):
    async def jobs():
        worker, shares = Worker(), []
        first = await worker.run(halfway, progress=shares.append)
        with pytest.raises(FileNotFoundError):
            await worker.run(Path.read_bytes, tmp_path / "missing")
        assert await worker.run(os.getpid) == first != os.getpid()
        with pytest.raises(InputError, match="its process ended"):
            await worker.run(os._exit, 3)
        assert await worker.run(os.getpid) != first
        await worker.close()
        return shares

    assert asyncio.run(jobs()) == [0.5]
