// The subcommands, in the order of --help: OCTAVO_COMMAND(name, function that defines it, summary).
OCTAVO_COMMAND("serve", DefineServe, "Serve models over gRPC")
OCTAVO_COMMAND("explain", DefineExplain, "Show the steps that a model runs as, and their cost")
OCTAVO_COMMAND("run", DefineRun, "Run a model once on .npy files, with no server")
OCTAVO_COMMAND("bench", DefineBench, "Time a model, and recommend workers and threads")
