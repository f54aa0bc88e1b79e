"""The files that ppl reads and writes: programs, data, networks and fits."""
