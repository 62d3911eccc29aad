"""A statement together with its proof or its witness, and their JSON form."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from backdoor_theory.errors import InputError
from verification import checker
from verification.statements import Statement, state

FORMATS = (1, 2)


@dataclass(frozen=True, repr=False)
class Certificate:
    """Exact evidence for or against `statement`. `evidence` holds a ``proof`` or a ``witness``."""

    statement: Statement
    evidence: dict[str, Any]

    @property
    def proves(self) -> bool:
        """True for a proof, and False for a counterexample."""
        return "witness" not in self.evidence

    @property
    def format(self) -> int:
        """The number of the format, which is 1 if the certificate has no entry that format 2 added."""
        return 2 if {"definitions", "reasons"} & self.statement.keys() or "steps" in self.evidence else 1

    def verify(self, relation: Any = None, given: Iterable[Any] = ()) -> bool:
        """Whether the independent checker accepts the evidence.

        Name the `relation` to check against it. Otherwise the statement that the certificate carries is believed to
        be the one that you care about.
        """
        statement = self.statement if relation is None else state(relation, given, "reasons" in self.statement)[0]
        try:
            checker.verify(statement, self.evidence)
        except checker.Rejected:
            return False
        return True

    def to_dict(self) -> dict[str, Any]:
        """The certificate as plain data, with its format version."""
        return {"format": self.format, "statement": self.statement, **self.evidence}

    def to_json(self) -> str:
        """The certificate as JSON text."""
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Certificate":
        """Read what `to_json` wrote. Call `verify` on the result."""
        try:
            data = _frozen(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InputError(f"the certificate is not JSON: {error}") from None
        if not (isinstance(data, dict) and "format" in data and isinstance(data.get("statement"), dict)):
            raise InputError("this JSON is not a certificate: it must be an object with a format and a statement")
        if (version := data.pop("format")) not in FORMATS:
            raise InputError(f"the certificate has format {version!r}, and this release reads formats 1 and 2")
        certificate = cls(data.pop("statement"), data)
        if certificate.format > version:
            raise InputError(f"the certificate claims format {version}, but has parts of format {certificate.format}")
        return certificate

    def __repr__(self) -> str:
        return f"<Certificate: {'a proof' if self.proves else 'a witness'}>"


def _frozen(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _frozen(item) for key, item in data.items()}
    return tuple(map(_frozen, data)) if isinstance(data, list) else data
