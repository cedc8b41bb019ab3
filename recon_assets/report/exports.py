"""Exports results for other tools: JUnit XML, and W3C DQV with DCAT as JSON-LD."""

import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from recon_assets.pipeline.findings import grouped
from recon_assets.pipeline.statement import VERDICTS, Json, Statement
from recon_assets.spec import names
from recon_assets.support.visible import printable

_VOCABULARIES = {
    "dcat": "http://www.w3.org/ns/dcat#",
    "dcterms": "http://purl.org/dc/terms/",
    "dqv": "http://www.w3.org/ns/dqv#",
    "prov": "http://www.w3.org/ns/prov#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_CLAIM_NOTHING = "skipped", "not due", "too late"
_METRICS = {
    "outcome": (
        "string",
        "consistency",
        "Whether the copy equals its source: passed, failed, or why it is not known.",
    ),
    "assurance": ("string", "consistency", "How strong the comparison was."),
    "statement": ("string", "consistency", "The verdict in words, with all that narrows it."),
    "source_rows": ("integer", "completeness", "Rows of the source that were compared."),
    "target_rows": ("integer", "completeness", "Rows of the copy that were compared."),
    "missing": ("integer", "completeness", "Rows that only the source has."),
    "phantom": ("integer", "consistency", "Rows that only the copy has."),
    "stale": ("integer", "currentness", "Rows of which the copy has an older version."),
    "field_divergence": ("integer", "consistency", "Rows whose values differ in another way."),
}


@dataclass(frozen=True)
class TargetOutcome:
    """The outcome of one target in one run, or of one of its tables over a period.

    With no verdict, `result` can be empty. A table has `sentences` in place of a statement.
    """

    suite: str
    dataset: str
    period: str
    outcome: str
    note: str = ""
    at: str | None = None
    result_hash: str | None = None
    result: Json = field(default_factory=dict)
    sentences: Sequence[str] = ()

    @cached_property
    def statement(self) -> Statement | None:
        return Statement.of(self.result) if self.result and not self.sentences else None

    @property
    def said(self) -> list[str]:
        return self.statement.sentences() if self.statement else list(self.sentences)


def junit(entries: Sequence[TargetOutcome], of_all: Statement | None = None) -> bytes:
    """Return JUnit XML. Breaks are a failure, no verdict is an error, and a skipped run a skip.

    `of_all` is the joint statement, where the entries are the tables of one run.
    """
    root = ElementTree.Element("testsuites", name="recon", **_totals(entries))  # type: ignore[arg-type]
    for name in dict.fromkeys(entry.suite for entry in entries):
        own = [entry for entry in entries if entry.suite == name]
        suite = ElementTree.SubElement(root, "testsuite", {"name": _xml(name), **_totals(own)})
        for entry in own:
            title, said = f"{entry.dataset} {entry.period}".strip(), entry.statement
            title = _xml(f"{title} ({said.extent})" if said and said.is_narrowed else title)
            case = ElementTree.SubElement(suite, "testcase", classname=_xml(name), name=title)
            if tag := _tag(entry):
                counts = (
                    f"{n:,} {type_}" for type_, n in entry.result.get("breaks", {}).items() if n
                )
                lost = names.listed(
                    [f"lost {x.source}" for x in grouped(entry.result.get("structure", ()))]
                )
                message = ", ".join(filter(None, (entry.outcome, *counts, lost, entry.note)))
                ElementTree.SubElement(case, tag, message=_xml(message))
            lines = entry.said
            if entry.result_hash:
                lines.append(f"result hash {entry.result_hash}")
            _add_output(case, lines)
        _add_output(suite, of_all.sentences() if of_all else [])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_output(element: ElementTree.Element, lines: Sequence[str]) -> None:
    if lines:
        ElementTree.SubElement(element, "system-out").text = "\n".join(map(_xml, lines))


def _tag(entry: TargetOutcome) -> str | None:
    if entry.outcome in _CLAIM_NOTHING:
        return "skipped"
    return {"passed": None, "failed": "failure"}.get(entry.outcome, "error")


def _totals(entries: Sequence[TargetOutcome]) -> dict[str, str]:
    tags = list(map(_tag, entries))
    counted = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(tags))} | {name: str(tags.count(tag)) for name, tag in counted.items()}


def _xml(text: str) -> str:
    return printable(text).replace("\n", " ")


def dqv(entries: Sequence[TargetOutcome], of_all: Statement | None = None) -> bytes:
    """Return JSON-LD with a DCAT dataset for each target, and its DQV measurements."""
    datasets: dict[str, dict[str, Any]] = {}
    measurements = []
    for entry in entries:
        name = _urn("dataset", entry.suite, entry.dataset)
        title = printable(f"{entry.suite}: {entry.dataset}")
        blank = {"@id": name, "@type": "dcat:Dataset", "dcterms:title": title}
        own = datasets.setdefault(name, blank | {"dqv:hasQualityMeasurement": []})
        for measurement in _measurements(entry, name):
            own["dqv:hasQualityMeasurement"].append({"@id": measurement["@id"]})
            measurements.append(measurement)
    graph = [*datasets.values(), *measurements, *_definitions()]
    if of_all:
        members = [{"@id": name} for name in datasets]
        said = printable(" ".join(of_all.sentences()))
        graph.append(
            {"@type": "dcat:Catalog", "dcat:dataset": members, "dcterms:description": said}
        )
    return json.dumps({"@context": _VOCABULARIES, "@graph": graph}, indent=2).encode() + b"\n"


def _measurements(entry: TargetOutcome, dataset: str) -> Iterator[dict[str, Any]]:
    """Yield an entry's measurements. With no verdict there are no counts: 0 would overclaim."""
    values = {"outcome": entry.outcome}
    if said := entry.said:
        values["statement"] = printable(" ".join(said))
    if entry.outcome in VERDICTS and entry.result:
        rows = {f"{side}_rows": count for side, count in entry.result["rows"].items()}
        values |= {"assurance": entry.result["assurance"], **rows, **entry.result["breaks"]}
    for metric, value in values.items():
        unique = uuid.uuid5(uuid.NAMESPACE_URL, ascii([dataset, entry.period, entry.at, metric]))
        optional = {
            "dcterms:description": entry.period,
            "dcterms:identifier": entry.result_hash,
            "prov:generatedAtTime": entry.at and {"@value": entry.at, "@type": "xsd:dateTime"},
        }
        yield {
            "@id": unique.urn,
            "@type": "dqv:QualityMeasurement",
            "dqv:computedOn": {"@id": dataset},
            "dqv:isMeasurementOf": {"@id": _urn("metric", metric)},
            "dqv:value": {"@value": str(value), "@type": f"xsd:{_METRICS[metric][0]}"},
            **{name: given for name, given in optional.items() if given},
        }


def _definitions() -> Iterator[dict[str, Any]]:
    for name, (type_, dimension, meaning) in _METRICS.items():
        yield {
            "@id": _urn("metric", name),
            "@type": "dqv:Metric",
            "skos:definition": meaning,
            "dqv:expectedDataType": {"@id": f"xsd:{type_}"},
            "dqv:inDimension": {"@id": _urn("dimension", dimension)},
        }
    for name in dict.fromkeys(dimension for _, dimension, _ in _METRICS.values()):
        yield {"@id": _urn("dimension", name), "@type": "dqv:Dimension", "skos:prefLabel": name}


def _urn(*parts: str) -> str:
    return ":".join(("urn:recon", *(quote(part, safe="", errors="replace") for part in parts)))
