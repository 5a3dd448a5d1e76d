"""The worker process, and the ways to run a model or a part of it there."""
