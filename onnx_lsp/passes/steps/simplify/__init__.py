"""The rules of `--simplify`. They work on a `Plan`, which goes to the editor once, when no rule applies any more."""
