"""Sending a job again when its submission gets no reply. Its key keeps it from running twice."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from airflow_maxcompute.backend import NotSentError, UnreachableError

SUBMIT_TRIES = 5

T = TypeVar("T")


class Resender:
    """Submits one job or commit, and remembers whether any submission of it may have been accepted.

    :param in_doubt: An earlier submission, perhaps by another process, got no reply.
    :param insists: Also try again while the project cannot be reached at all.
    """

    def __init__(self, *, in_doubt: bool = False, insists: bool = False) -> None:
        self.in_doubt = in_doubt
        self._insists = insists

    def send(self, submit: Callable[[], str]) -> str:
        return Retrying(
            retry=retry_if_exception(self._is_worth_a_resend),
            stop=stop_after_attempt(SUBMIT_TRIES),
            wait=wait_exponential(multiplier=0.25),
            reraise=True,
        )(lambda: self.send_once(submit))

    def send_once(self, submit: Callable[[], T]) -> T:
        try:
            return submit()
        except UnreachableError as error:
            self.in_doubt = self.in_doubt or not isinstance(error, NotSentError)
            raise

    def _is_worth_a_resend(self, error: BaseException) -> bool:
        return isinstance(error, UnreachableError) and (self.in_doubt or self._insists)
