"""The one exception that users are meant to see."""


class OnnxLspError(Exception):
    """A job could not be done. The message says why, in the user's terms."""


class DisprovedError(OnnxLspError):
    """A change was refused because the model then gave other results."""
