"""The flags that the command line and the cell magic share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ppl.options import METHODS, Options

INFERENCE_OPTIONS = ("method", "ess", "max_time", "seed", "fractions", "workers")


def inference_options(arguments: Namespace) -> dict[str, Any]:
    """Those that were given. The others keep their defaults, or what a saved fit has."""
    return {name: value for name in INFERENCE_OPTIONS if (value := getattr(arguments, name)) is not None}


def add_repeated(parser: ArgumentParser, flag: str, name: str, metavar: str, purpose: str) -> None:
    parser.add_argument(flag, dest=name, metavar=metavar, action="append", default=[], help=purpose)


def add_data_flags(parser: ArgumentParser) -> None:
    add_repeated(parser, "--data", "data", "FILE", "CSV, TSV, Parquet or JSON; each column or key is a name")
    add_repeated(parser, "--set", "settings", "NAME=VALUE", "a value: JSON, a comma-separated list or a word")
    add_repeated(parser, "--labels", "labels", "NAME", "read this column as labels, even if it holds numbers")


def add_inference_flags(parser: ArgumentParser) -> None:
    add, usual = parser.add_argument_group("inference").add_argument, Options()
    add("--method", choices=METHODS, help="exact never samples; importance always does")
    add("--ess", metavar="N", type=int, help=f"effective sample size to reach ({usual.ess})")
    add("--max-time", metavar="S", type=float, help=f"seconds for the whole run ({usual.max_time:g})")
    add("--seed", metavar="N", type=int, help=f"seed of the random numbers ({usual.seed})")
    add(
        "--fractions",
        action="store_true",
        default=None,
        help="answer finite discrete models in rational arithmetic",
    )
    add("--workers", metavar="N", type=int, help=f"cores to sample on ({usual.workers})")
