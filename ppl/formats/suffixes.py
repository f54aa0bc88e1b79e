"""What a file's name says of its format, including formats that ppl can only name."""

import os

from ppl.errors import PplError

NETWORK_HINT = "save the network as BIF (.bif), XMLBIF (.xmlbif) or Hugin (.net)"

_NETWORKS = (".bif", ".xmlbif", ".bifxml", ".xml", ".net")
_DATA = (".csv", ".tsv", ".parquet", ".json")
_OTHER_NETWORKS = {
    "GeNIe": (".xdsl", ".dsl"),
    "Netica": (".dne", ".dnet", ".neta"),
    "Microsoft Belief Network": (".dsc", ".xbn"),
    "UAI": (".uai",),
    "ProbModelXML": (".pgmx",),
    "Hugin knowledge base": (".hkb",),
    "Hugin class": (".oobn",),
    "BayesiaLab": (".xbl",),
    "R": (".rds", ".rda", ".rdata"),
}
_OTHER_DATA = {
    "spreadsheet": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "compressed": (".gz", ".zip", ".bz2", ".xz", ".zst"),
    "R": (".rds", ".rda", ".rdata"),
    "Stata": (".dta",),
    "SPSS": (".sav",),
    "SAS": (".sas7bdat", ".xpt"),
    "MATLAB": (".mat",),
    "Arrow": (".feather", ".arrow"),
    "NumPy": (".npy", ".npz"),
    "pickle": (".pkl", ".pickle"),
    "HDF5": (".h5", ".hdf5"),
    "JSON Lines": (".jsonl", ".ndjson"),
    "YAML": (".yaml", ".yml"),
    "TOML": (".toml",),
    "XML": (".xml",),
}


def suffix_of(name: str) -> str:
    """In lower case, and looking past `.gz`."""
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def is_network(name: str) -> bool:
    return suffix_of(name) in _NETWORKS


def is_fit(name: str) -> bool:
    return name.lower().endswith(".fit")


def check_model_format(name: str) -> None:
    if is_fit(name):
        hint = "name it first after `ppl run`, or open it with ppl.load_posterior(path)"
        raise PplError(f"{name} is named as a saved fit, not a program", hint=hint)
    if suffix_of(name) in _DATA:
        raise PplError(
            f"{name} is named as a data file, not a program", hint="supply data with --data or :data"
        )
    _refuse(name, suffix_of(name), _OTHER_NETWORKS, NETWORK_HINT)


def check_data_format(name: str) -> None:
    _refuse(name, os.path.splitext(name.lower())[1], _OTHER_DATA, "save it as CSV, TSV, Parquet or JSON")


def _refuse(name: str, suffix: str, formats: dict[str, tuple[str, ...]], hint: str) -> None:
    for kind, suffixes in formats.items():
        if suffix in suffixes:
            raise PplError(f"cannot read {name}: ppl does not read {kind} files ({suffix})", hint=hint)
