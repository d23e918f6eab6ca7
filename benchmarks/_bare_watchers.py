"""Airflow's floor under a watched task: an empty task that a bare trigger's event starts on each tick."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Asset, AssetWatcher, get_parsing_context
from airflow.triggers.base import BaseEventTrigger, TriggerEvent


class EachTick(BaseEventTrigger):
    """Fires for as long as the file `switch` exists."""

    def __init__(self, name: str, seconds: int, switch: str) -> None:
        super().__init__()
        self.name, self.seconds, self.switch = name, seconds, switch

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.EachTick", {"name": self.name, "seconds": self.seconds, "switch": self.switch}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            await asyncio.sleep(self.seconds - time.time() % self.seconds)
            if Path(self.switch).exists():
                yield TriggerEvent({})


def bare_dags(count: int, seconds: int, switch: str) -> None:
    for name in (f"bare_{number}" for number in range(count)):
        if get_parsing_context().dag_id in (None, name):
            asset = Asset(name, watchers=[AssetWatcher("tick", EachTick(name, seconds, switch))])
            with DAG(name, schedule=asset, max_active_runs=1):
                PythonOperator(task_id="nothing", python_callable=lambda: None)
