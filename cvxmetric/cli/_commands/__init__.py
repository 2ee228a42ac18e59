"""One module a command. Each has ``run(args)``, which returns the exit code."""
