"""The command line's commands and flags."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence

from ppl import __version__
from ppl.errors import PplError, did_you_mean
from ppl.frontend.flags import add_data_flags, add_inference_flags, add_repeated, inference_options
from ppl.options import Options

_COMMANDS = {
    "run": "answer a program's queries (the default when a file is given)",
    "repl": "build a model line by line (the default when nothing is given)",
    "compare": "rank programs or saved fits of the same data by cross-validation",
    "graph": "print a model as Graphviz DOT",
    "convert": "print a Bayesian network as a ppl program",
}
_EXAMPLE = "example:\n  ppl run -e 'x ~ Beta(2, 2); observe y ~ Bernoulli(x)' --set y=1,0,1"


def parse_arguments(words: Sequence[str]) -> Namespace:
    """The command and its flags. Wrong usage exits with status 2."""
    if words and words[0] in ("-h", "--help", "help", "--version"):
        _overview().parse_args(["--help" if words[0] == "help" else words[0]])
    if words and words[0] in _COMMANDS:
        command, *words = words
    else:
        command = "run" if words else "repl"
    parser = _parser(command)
    arguments = parser.parse_intermixed_args(words, Namespace(command=command))
    if command != "convert" and (fault := _misuse(arguments)):
        parser.error(fault)
    return arguments


def _misuse(arguments: Namespace) -> str | None:
    """What is wrong with flags that are each well formed."""
    command = arguments.command
    if command in ("run", "graph") and not (arguments.files or arguments.statements or arguments.queries):
        return "give a FILE, - for standard input, or -e TEXT"
    if command == "compare" and len(set(arguments.files)) < 2:
        return "give two or more programs or saved fits"
    for setting in arguments.settings:
        if "=" not in setting:
            return f"--set takes NAME=VALUE, not {setting!r}"
    if command == "run":
        if arguments.prior and (arguments.predict or arguments.save):
            return "--prior fits nothing, so it cannot be used with --predict or --save"
        if not arguments.plot and (arguments.plot_kind or arguments.against or arguments.points):
            return "--plot-kind, --against and --points need --plot FILE"
    if command != "graph":
        try:
            Options(**inference_options(arguments))
        except PplError as error:
            return error.message.replace("max_time", "--max-time")
    return None


def command_hint(word: str) -> str | None:
    """For a missing file whose name is nearly a command."""
    if not word.isalpha():
        return None
    swapped = [name for name in _COMMANDS if sorted(name) == sorted(word)]
    return did_you_mean(swapped[0] if swapped else word, _COMMANDS)


def _overview() -> ArgumentParser:
    commands = "\n".join(f"  {name:<9}{purpose}" for name, purpose in _COMMANDS.items())
    parser = ArgumentParser(
        prog="ppl",
        usage="ppl [COMMAND] [FILE...] [options]",
        description=f"A probabilistic programming language.\n\ncommands:\n{commands}",
        epilog=f"`ppl run --help` lists the options.\n\n{_EXAMPLE}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ppl {__version__}")
    return parser


def _parser(command: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"ppl {command}",
        usage="%(prog)s NETWORK" if command == "convert" else "%(prog)s [FILE...] [options]",
        description=_COMMANDS[command],
        epilog=_EXAMPLE if command == "run" else None,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if command == "convert":
        parser.add_argument(
            "network", metavar="NETWORK", help="a .bif, .xmlbif or .net file, which may be gzipped"
        )
        return parser
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        help=".ppl, a saved .fit, a network (.bif, .xmlbif, .net), or - for standard input",
    )
    parser.set_defaults(queries=[])
    if command in ("run", "graph"):
        add_repeated(parser, "-e", "statements", "TEXT", "statements to run after the files")
    if command == "run":
        add_repeated(parser, "-q", "queries", "QUERY", "a query to ask at the end")
    add_data_flags(parser)
    if command != "graph":
        add_inference_flags(parser)
        parser.add_argument(
            "--scheduler", metavar="ADDRESS", help="sample on the Dask cluster at this address"
        )
    if command == "compare":
        parser.add_argument("--json", action="store_true", help="print one JSON object")
    if command == "run":
        add = parser.add_argument_group("after the fit").add_argument
        add("--save", metavar="FILE", help="save the fit as .fit, to ask more of it later")
        add("--predict", metavar="FILE", help="give each observed name the outcomes of these new rows")
        add("--prior", action="store_true", help="draw each observed name: the prior predictive")
        add = parser.add_argument_group("output").add_argument
        add("--explain", action="store_true", help="show how the answers were reached")
        add("--json", action="store_true", help="print one JSON object")
        add("--plot", metavar="FILE", help="save priors and posteriors as .png, .svg or .pdf")
        add("--plot-kind", metavar="KIND", help="cdf, check, or for a pair scatter, contour or heat")
        add("--against", metavar="COLUMN", help="plot arrays against this column, as a band")
        add("--points", metavar="COLUMN", help="the data to draw beside that band")
        add("--each-row", action="store_true", help="answer for each row of the --data table, as CSV")
        add("--draws", metavar="FILE", help="save --ess joint draws as CSV")
        add("--table", metavar="FILE", help="save the answers as CSV, with a row for each element")
        add("--all", action="store_true", help="show every element and row, however many")
    return parser
