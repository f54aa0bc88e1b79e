"""`python -m ppl` is the `ppl` command."""

from ppl.frontend.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
