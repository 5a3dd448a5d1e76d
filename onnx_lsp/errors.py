"""The one exception that users are meant to see."""

from collections.abc import Sequence
from typing import Self


class Terminated(BaseException):
    """The process got SIGTERM. It is no SystemExit, since that counts as the failure of a plugin that is running."""


class OnnxLspError(Exception):
    """A job could not be done. The message says why, in the user's terms."""

    results: Sequence[str] = ()  # of the node that it is about, by which an editor finds that node

    def at(self, results: Sequence[str]) -> Self:
        self.results = results
        return self


class UnsoundError(OnnxLspError):
    """A change was refused because the model has errors."""


class DisprovedError(OnnxLspError):
    """A change was refused because the model then gave other results."""


class UnprovedError(OnnxLspError):
    """A change was refused because nothing could show that it is right. The message goes on from "since"."""
