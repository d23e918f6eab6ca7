"""MaxCompute's REST API and tunnels: instances of any backend, and the emulator's tables."""

from airflow_maxcompute.server.conditions.limits import ServiceConditions
from airflow_maxcompute.server.lifecycle import Server

__all__ = ["Server", "ServiceConditions"]
