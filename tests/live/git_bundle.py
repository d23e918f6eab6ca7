"""A versioned DAG bundle on a local git repository, which needs no provider."""

import subprocess

from airflow.dag_processing.bundles.base import BaseDagBundle, BundleVersion


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class GitBundle(BaseDagBundle):
    """Like Airflow's own, it has a clone for each version, and one that is brought up to date at each use."""

    supports_versioning = True

    def __init__(self, *, repo_url, tracking_ref, **kwargs):
        super().__init__(**kwargs)
        self.repo_url, self.tracking_ref = repo_url, tracking_ref

    @property
    def path(self):
        return self.versions_dir / self.version if self.version else self.base_dir / "tracking"

    def initialize(self):
        self.refresh()
        super().initialize()

    def refresh(self):
        with self.lock():
            if not self.path.exists():
                git(self.repo_url, "clone", ".", self.path)
            git(self.path, "fetch")
            git(self.path, "reset", "--hard", self.version or f"origin/{self.tracking_ref}")

    def get_current_version(self):
        return BundleVersion(git(self.path, "rev-parse", "HEAD"))
