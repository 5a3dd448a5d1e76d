"""The jobs that go over a whole model: comparison, extraction, and the steps of `edit`."""
