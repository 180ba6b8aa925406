"""One module a subcommand: its docstring is the help, and it has `add_arguments` and `run`."""
