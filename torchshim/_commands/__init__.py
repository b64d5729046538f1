"""What the `torchshim` command does: a module or a package for each subcommand."""
