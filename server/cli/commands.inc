// The subcommands, in the order of --help: OCTAVO_COMMAND(name, function that defines it, summary).
OCTAVO_COMMAND("serve", DefineServe, "Serve models over gRPC")
