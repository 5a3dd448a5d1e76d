"""Changes to a model. Each is a code action, a server command, a step of `edit` and a Python call."""
