"""The query operators and summaries, each written once against the posterior."""
