"""Small changes of what a model takes, holds and gives."""
