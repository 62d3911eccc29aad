"""Runs the modules of :mod:`empirics.figures` and writes their files."""

import io
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from backdoor_theory.errors import InputError
from backdoor_theory.output import to_csv, to_json
from backdoor_theory.style import GREY, figure_style
from empirics.experiment import Experiment, Result
from empirics.figures import GROUPS, SCALES
from empirics.sweep import write_atomically

FORMAT = 2
PACKAGES = ("backdoor-theory", "numpy", "scipy", "matplotlib", "torch")


def reproduce(name: str, scale: str = "laptop", out: str | Path | None = None, **options: Any) -> list[dict[str, Any]]:
    """Train the models of a figure, and write ``NAME.png``, ``.pdf``, ``.csv`` and ``.json``.

    :param name: a figure such as ``"fig4"``, or ``"all"``.
    :param scale: ``"smoke"``, ``"laptop"`` or ``"paper"``.
    :param out: the folder of the files and of the saved runs, by default ``results/SCALE``.
    :param options: ``seed``, ``jobs``, ``scheduler``, ``classes`` and ``cifar10``, as on the command line.
    :return: the content of each JSON file. Its ``"agrees"`` is false if theory and training disagree on Gaussian data.
    """
    return list(records(name, scale, out, **options))


def records(
    name: str, scale: str, out: str | Path | None, cifar10: str | Path | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """:func:`reproduce`, one figure at a time. Of several figures, those that need a missing PyTorch are skipped."""
    _choose("figure", name, list(GROUPS))
    _choose("scale", scale, SCALES)
    folder = Path(out or Path("results", scale))
    for member in GROUPS[name]:
        try:
            record = _make(member, Experiment(scale, folder, source=cifar10, **options))
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            reason = "needs PyTorch: pip install 'backdoor-theory[resnet]'"
            if len(GROUPS[name]) == 1:
                raise InputError(f"{member} {reason}") from None
            record = {"name": member, "skipped": reason, "agrees": None}
        yield record


def _choose(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"the {what} must be one of {', '.join(choices)}, not {value!r}")


def _make(name: str, experiment: Experiment) -> dict[str, Any]:
    module = import_module(f"empirics.figures.{name}")
    experiment.out.mkdir(parents=True, exist_ok=True)
    with figure_style():
        result: Result = module.reproduce(experiment)
        if experiment.scale == "smoke":
            result.figure.supxlabel("Smoke scale: a small problem, not the paper's", fontsize="small", color=GREY)
        files = {kind: _picture(result, kind) for kind in ("png", "pdf")}
    verdicts = [agreement.agrees for agreement in result.agreements if agreement.judged]
    record = {
        "format": FORMAT,
        "name": name,
        "title": (module.__doc__ or name).splitlines()[0].rstrip("."),
        "scale": experiment.scale,
        "settings": result.settings,
        "data": experiment.data_used(),
        "versions": _versions(),
        "findings": list(result.findings),
        "agreements": [{**asdict(agreement), "agrees": agreement.agrees} for agreement in result.agreements],
        "agrees": all(verdicts) if verdicts else None,
    }
    columns = dict.fromkeys(key for row in result.rows for key in row)
    files["csv"] = to_csv([{key: row.get(key) for key in columns} for row in result.rows]).encode()
    files["json"] = (to_json(record) + "\n").encode()
    paths = {experiment.out / f"{name}.{kind}": content for kind, content in files.items()}
    for path, content in paths.items():
        write_atomically(path, content)
    return {**record, "files": list(map(str, paths))}


def _picture(result: Result, kind: str) -> bytes:
    content = io.BytesIO()
    result.figure.savefig(content, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    return content.getvalue()


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
