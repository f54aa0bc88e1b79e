"""The command line, the REPL and the cell magic."""
