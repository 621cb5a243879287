"""The recpfn command: one module per subcommand."""
