"""The compose file's cluster, as a user reaches it."""

import json

from tests.cluster.compose import LocalCompose
from tests.live.rehearsal import Deployment


class Cluster(Deployment):
    def __init__(self, compose: LocalCompose):
        self.compose = compose
        self.home = compose.path("emulator", "/data")
        passwords = compose.path("api-server", "/opt/airflow/simple_auth_manager_passwords.json.generated")
        ((user, password),) = json.loads(passwords.read_text()).items()
        self.log_in(f"http://127.0.0.1:{compose.ports['8080']}", user, password)

    def all_runs(self, dag_id, **filters):
        runs = []
        while page := self.runs(dag_id, offset=len(runs), **filters):
            runs += page
        return runs
