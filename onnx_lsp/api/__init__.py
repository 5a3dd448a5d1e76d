"""The jobs that the Python API, the command line and the server share: from files and protos to results."""
