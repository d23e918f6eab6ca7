"""The proxy between the cluster and the emulator. It sees every instance, and can act as one is accepted."""

import re
import threading
from concurrent.futures import Future

from tests.faults import FaultProxy, Hold

_DAG = re.compile(r"/\* (\w+) \*/")
_USUAL_SECONDS = 1.5
# Long enough for a task to wait in the triggerer.
_SLOW_SECONDS = 4
_SLOW = ("INSERT OVERWRITE", "/* dated */")
# Longer than Airflow takes to notice a dead worker and to try again.
_LONG_SECONDS = 90


def dag_of(sql):
    match = _DAG.search(sql)
    return match and match[1]


class Witness(FaultProxy):
    """Shows each write as running for at least a while, so that an overlap has the time to happen.

    It sees a write once the reply comes through: after a reset, that is when the write is sent again.
    """

    def __init__(self, upstream):
        super().__init__(upstream)
        for text in _SLOW:
            self.hold(text, _SLOW_SECONDS)
        self.hold("INSERT INTO", _USUAL_SECONDS)
        self.instances = {}
        self.overlaps = []
        self.awaited_orphans = set()
        """The prolonged instances that a later try or run found still running."""
        self._orphans = set()
        self._accepting = threading.Lock()
        self._trap = None

    def at_next_write(self, act, seconds):
        """Call `act` when the emulator has a write, before its sender knows. True drops the reply."""
        self._trap = act, (done := Future())
        done.result(seconds)

    def orphan(self, instance_id):
        """Keep an instance running for long after its sender is killed."""
        self._held[instance_id].hold = Hold("", _LONG_SECONDS)
        self._orphans.add(instance_id)

    def stop_holding(self):
        for hold in self._holds:
            hold.seconds = 0

    def _serve(self, call):
        if call.instance_id in self._orphans and self._is_held(call.instance_id):
            self.awaited_orphans.add(call.instance_id)
        reply = super()._serve(call)
        self.calls.clear()
        is_accepted = call.kind == "submit" and reply and "location" in reply.headers
        if not is_accepted or not (dag := dag_of(call.body.decode())):
            return reply
        instance_id = reply.headers["location"].rsplit("/", 1)[1]
        with self._accepting:
            earlier = self.instances.setdefault(dag, [])
            if instance_id not in earlier:
                self.overlaps += [(other, instance_id) for other in earlier if self._is_held(other)]
                earlier.append(instance_id)
            return None if self._spring(instance_id, call.client_port) else reply

    def _is_held(self, instance_id):
        return instance_id in self._held and self._held[instance_id].running

    def _spring(self, instance_id, client_port):
        if self._trap is None:
            return False
        (act, done), self._trap = self._trap, None
        try:
            drops = act(instance_id, client_port)
        except Exception as error:
            done.set_exception(error)
            return False
        done.set_result(None)
        return drops
