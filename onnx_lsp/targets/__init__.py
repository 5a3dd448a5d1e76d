"""What the runtimes that a model ships on will refuse. See docs/targets.md."""
