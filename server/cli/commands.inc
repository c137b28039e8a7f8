// The subcommands, in the order of --help: OCTAVO_COMMAND(name, function that defines it, summary).
