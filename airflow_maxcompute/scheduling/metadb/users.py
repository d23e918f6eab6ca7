"""Looks up a user as they are now. Airflow's auth managers have no call for that without a login token."""

from __future__ import annotations

from collections.abc import Callable

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.configuration import conf
from sqlalchemy.orm import Session


def user_directory() -> str | None:
    """Return the name of the supported auth manager that this server uses or extends.

    Return None for any other auth manager, whose users cannot be looked up.
    """
    # Compare class names rather than classes, since FAB may not be installed.
    return next(
        (kind.__name__ for kind in type(get_auth_manager()).__mro__ if kind.__name__ in _FINDERS), None
    )


def find_user(directory: str, user_id: str, session: Session) -> BaseUser | None:
    """Return None for a user who was removed or deactivated."""
    return _FINDERS[directory](user_id, session)


def _simple_user(user_id: str, session: Session) -> BaseUser | None:
    if conf.getboolean("core", "simple_auth_manager_all_admins"):
        return SimpleAuthManagerUser(username=user_id, role="ADMIN")
    return next((user for user in SimpleAuthManager.get_users() if user.get_id() == user_id), None)


def _fab_user(user_id: str, session: Session) -> BaseUser | None:
    from airflow.providers.fab.auth_manager.models import User

    # Not `deserialize_user`, which caches, and refuses whoever has changed their password.
    user = session.get(User, int(user_id)) if user_id.isdecimal() else None
    return user if user and user.is_active else None


_FINDERS: dict[str, Callable[[str, Session], BaseUser | None]] = {
    "SimpleAuthManager": _simple_user,
    "FabAuthManager": _fab_user,
}
