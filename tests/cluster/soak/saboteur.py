"""Chooses and injects the faults."""

import time
from collections import Counter
from contextlib import suppress

import psutil

from airflow_maxcompute.cli.up import process_trees

WORKERS = ("worker-1", "worker-2")
_SERVICES = ("scheduler", "triggerer", "dag-processor", "api-server", "emulator", "postgres", "redis")
KINDS = ("reply", "task process", "worker", *_SERVICES)
# One deck is dealt out before the next is shuffled, so that even a short run has every kind.
DECK = (*KINDS, "reply", "emulator")
_SHARE_AT_A_WRITE = {"reply": 1, "task process": 1, "worker": 0.6} | dict.fromkeys(_SERVICES, 0.3)
_LONGEST_PAUSE_SECONDS = 1.5


class _SenderGoneError(Exception):
    """An earlier fault has already killed it."""


class Saboteur:
    def __init__(self, compose, witness, chance):
        self.injected = Counter()
        self.at_a_write = 0
        self._compose = compose
        self._witness = witness
        self._chance = chance
        self._deck = []

    def strike(self):
        """Inject one fault, at the next write or a moment after the last fault.

        Waiting for a write lets the cluster recover. Not waiting lets outages overlap, which saves time.
        """
        chance = self._chance
        self._deck = self._deck or chance.sample(DECK, len(DECK))
        kind, pause = self._deck.pop(), chance.uniform(0, _LONGEST_PAUSE_SECONDS)
        service = chance.choice(WORKERS) if kind == "worker" else kind
        is_aimed = chance.random() < _SHARE_AT_A_WRITE[kind]
        leaves_orphan = chance.random() < 0.5

        def act(instance_id, client_port):
            if kind in ("task process", "worker"):
                if (sender := self._sender(client_port)) is None:
                    raise _SenderGoneError
                if leaves_orphan:
                    self._witness.orphan(instance_id)
                process_trees.kill(self._running(sender[0]) if kind == "worker" else [sender[1]])
            elif kind != "reply":
                process_trees.kill(self._running(service))
            return kind == "reply"

        if is_aimed:
            self._at_a_living_senders_write(act)
        else:
            time.sleep(pause)
            process_trees.kill(self._running(service))
        self.injected[kind] += 1
        self.at_a_write += is_aimed
        return kind

    def _at_a_living_senders_write(self, act):
        while True:
            with suppress(_SenderGoneError):
                return self._witness.at_next_write(act, seconds=300)

    def _sender(self, port):
        for worker in WORKERS:
            for process in self._compose.processes(worker):
                with suppress(psutil.Error):
                    if any(each.laddr.port == port for each in process.net_connections()):
                        return worker, process
        return None

    def _running(self, service):
        """Wait, if it was killed a moment ago, until there is something to kill."""
        while not (found := [p for p in self._compose.processes(service) if _is_alive(p)]):
            time.sleep(0.1)
        return found


def _is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
