// The subcommands, in the order of --help: OCTAVO_COMMAND(name, function that defines it, summary).
OCTAVO_COMMAND("serve", DefineServe, "Serve models over gRPC")
OCTAVO_COMMAND("explain", DefineExplain, "Show the steps that a model runs as, and their cost")
OCTAVO_COMMAND("run", DefineRun, "Run a model once on .npy or JSON files, with no server")
OCTAVO_COMMAND("bench", DefineBench, "Time a model, and recommend workers and threads")
OCTAVO_COMMAND("models", DefineModels, "List a server's models")
OCTAVO_COMMAND("infer", DefineInfer, "Send .npy or JSON files to a served model")
OCTAVO_COMMAND("request", DefineRequest, "Write a request for a served model, for ghz or grpcurl")
OCTAVO_COMMAND("health", DefineHealth, "Exit with 0 if a server is ready, and 1 if not")
