"""The grammar of the ppl language, shipped as data."""
