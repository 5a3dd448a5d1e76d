"""The one exception that users are meant to see."""


class OnnxLspError(Exception):
    """A job could not be done. The message says why, in the user's terms."""
