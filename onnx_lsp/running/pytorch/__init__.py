"""PyTorch modules as references. Only `exporter`, in its own process, imports torch."""
