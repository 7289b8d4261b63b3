"""The `dlmf` command: one thin module per subcommand, each with a `run(config)`."""
