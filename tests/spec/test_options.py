"""Each option is declared once, and the command, `diff` and a spec all derive theirs from that."""

import ast
import inspect
import pydoc
import random
import re
import shlex
import sqlite3
import subprocess
import sys
from dataclasses import fields, replace
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Literal, get_args, get_origin

import polars as pl
import pytest
import typer
import yaml

import recon_assets
from recon_assets import CsvResource, PostgresResource, ReconError, S3Resource, diff
from recon_assets.api import run
from recon_assets.cli import app, flags
from recon_assets.spec.models import Resource, Side, Spec, Target
from recon_assets.spec.option import Face, KeyIn, OneOf, declared, facing, together
from recon_assets.spec.options import FileOptions, Options, PostgresOptions
from recon_assets.spec.project import load_project
from recon_assets.spec.request import Request, Thresholds
from recon_assets.spec.value_rule import Cast
from recon_assets.support.errors import InputError
from tests import command

OPTIONS = declared(Options)


def keys_of(model):
    return {about.alias or name for name, about in model.model_fields.items()}


def test_each_declared_option_reaches_every_face():
    parameters = typer.main.get_command(app).commands["diff"].params
    flags_of = {one.name: one.opts for one in parameters}
    keywords = inspect.signature(diff).parameters
    models = {KeyIn.SPEC: Spec, KeyIn.SIDE: Side, KeyIn.TARGET: Target, KeyIn.RESOURCE: Resource}
    assert len(OPTIONS) == len(fields(Options)) >= 54
    for option in OPTIONS:
        assert sorted(flags_of[option.name]) == sorted(option.flags)
        assert option.read(keywords[option.name].default) == getattr(Options(), option.name)
        option.check_type(keywords[option.name].default)
        if option is Options.tables:  # a spec's key of this name holds settings, not a choice
            continue
        if option.key_in is KeyIn.NOWHERE:
            assert all(option.key not in keys_of(model) for model in models.values())
        else:
            assert option.key in keys_of(models[option.key_in])
    for group, resource in ((FileOptions, CsvResource), (PostgresOptions, PostgresResource)):
        for option in declared(group):
            assert resource.model_fields[option.key].description == option.help
            assert option.key in resource.to_config_schema().as_field().config_type.fields
            assert option.key in keys_of(Resource)


def test_a_keyword_is_annotated_with_the_choices_that_it_takes():
    for option in (one for one in OPTIONS if isinstance(one, OneOf)):
        assert issubclass(option.value_type, StrEnum)
        annotated = get_args(option.given)[0]
        if annotated is not str:
            assert get_origin(annotated) is Literal
            assert list(get_args(annotated)) == list(option.value_type)


def test_the_help_lists_each_flag_under_its_subject():
    sections = command.recon("diff", "--help").stdout.split("\n\n")
    found = {
        flag: section.partition(":")[0]
        for section in sections
        for flag in re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", section)
    }
    assert found == {one.flags[-1]: one.heading for one in OPTIONS} | {
        "--json": "Output",
        "--help": "Other options",
    }
    assert (found["--sheet"], found["--cast"]) == ("How a file was saved", "What counts as equal")


@pytest.mark.parametrize("width", [80, 120])
def test_the_help_fits_and_gives_what_a_flag_takes(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    printed = command.recon("diff", "--help").stdout
    assert max(map(len, printed.splitlines())) <= width
    said = " ".join(printed.split())
    for fact in (*Cast, "2030-01-31", "1s to 1h", "300MB", "double quotes", "the source's"):
        assert fact in said


# By keyword: the same setting as flags, as the keyword's value, and as YAML.
SETTINGS = {
    "key": [("--key id", "id", "key: id"), ("--key 'a,\"b,c\"'", ["a", "b,c"], "key: [a, 'b,c']")],
    "columns": [("--columns a --columns b", ("a", "b"), "columns: [a, b]")],
    "exclude": [("--exclude 'tmp_*'", "tmp_*", "exclude: tmp_*")],
    "structure": [("--structure", True, "structure: true")],
    "settle": [("--settle 90s", timedelta(seconds=90), "settle: 90s")],
    "profile": [("--profile own", "own", "equality: own")],
    "casts": [
        ("--cast a=text,b=date", {"a": "text", "b": "date"}, "casts: {a: text, b: date}"),
    ],
    "mode": [("--mode bag", "bag", "mode: bag"), ("--mode set", "set", "mode: set")],
    "order_by": [("--order-by 'a desc'", "a desc", "order_by: a desc")],
    "group_by": [("--group-by a,b", ["a", "b"], "group_by: [a, b]")],
    "measures": [("--measures 'sum(a)'", ["sum(a)"], "measures: sum(a)")],
    "version_column": [("--version-column v", "v", "version_column: v")],
    "deleted": [
        ("--deleted gone", "gone", "deleted: {column: gone}"),
        ("--deleted op=d,1", {"op": ["d", 1]}, "deleted: {column: op, values: [d, 1]}"),
    ],
    "digest": [("--digest blake3", "blake3", "digest: blake3")],
    "rollup": [("--rollup accumulator", "accumulator", "rollup: accumulator")],
    "jobs": [("-j 1", 1, "jobs: 1"), ("--jobs 64", 64, "jobs: 64")],
    "range_rows": [("--range-rows 7", 7, "range_rows: 7")],
    "pushdown": [("--pushdown never", "never", "pushdown: never")],
    "memory": [("--memory 2GB", "2000MB", "memory: 2g")],
    "delimiter": [("--delimiter tab", "\t", "delimiter: tab")],
    "encoding": [("--encoding cp850", "cp850", "encoding: cp850")],
    "decimal_mark": [("--decimal-mark comma", "comma", "decimal_mark: comma")],
    "date_order": [("--date-order dmy", "dmy", "date_order: dmy")],
    "sheet": [("--sheet 2030", "2030", "sheet: 2030")],
    "header": [("--header none", "none", "header: none"), ("--header first", 1, "header: 1")],
    "escape": [("--escape backslash", "backslash", "escape: backslash")],
    "extended_json": [("--extended-json", True, "extended_json: true")],
    "table": [("--table t", "t", "table: t")],
    "schema": [("--schema s", "s", "schema: s")],
    "where": [("--where 'a > 1'", "a > 1", "where: a > 1")],
    "mapping": [("--map a=b", {"a": "b"}, "mapping: {a: b}")],
    "target_table": [("--target-table u", "u", "table: u")],
    "target_schema": [("--target-schema z", "z", "schema: z")],
    "target_where": [("--target-where b", "b", "where: b")],
}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_resources(settings=""):
    for name in "ab":
        write(f"resources/{name}.yaml", f"url: {name}.csv\n{settings}")


def request_of_a_spec(chosen):
    texts = dict.fromkeys(KeyIn, "")
    for name, (*_, text) in chosen.items():
        texts[getattr(Options, name).key_in] += f"{text}\n"
    source, target = (yaml.safe_load(texts[place]) or {} for place in (KeyIn.SIDE, KeyIn.TARGET))
    sides = {"source": {"resource": "a", **source}}
    sides["targets"] = {"target": {"resource": "b", **source, **target}}
    write_resources(texts[KeyIn.RESOURCE])
    write("profiles/it.yaml", f"version: 1\nname: it\n{texts[KeyIn.SPEC]}{yaml.safe_dump(sides)}")
    project = load_project(Path.cwd().resolve())
    request = project.spec("it").to_request(project.resources, project.folder)
    # Only a spec stops early when most rows differ.
    return replace(request, tuning=replace(request.tuning, thresholds=Thresholds()))


def test_flags_keywords_and_a_spec_build_equal_requests(monkeypatch):
    built = []

    def stop(job):
        built.append(Request(**{one.name: getattr(job, one.name) for one in fields(Request)}))
        raise InputError("built")

    monkeypatch.setattr(run, "open_tables", stop)
    write("profiles/equality/own.yaml", "name: own\nversion: 2\ntypes: {text: {trim: both}}")
    randomly, seen = random.Random(28), []
    for count in [0, len(SETTINGS), *(randomly.randint(1, 12) for _ in range(25))]:
        names = randomly.sample(list(SETTINGS), count)
        names += ["schema"] if "target_schema" in names else []
        chosen = {name: randomly.choice(SETTINGS[name]) for name in names}
        write_resources()
        words = [word for text, *_ in chosen.values() for word in shlex.split(text)]
        assert "built" in command.diff("a", "b", *words).refusal
        with pytest.raises(ReconError, match="built"):
            diff("a", "b", **{name: value for name, (_, value, _) in chosen.items()})
        assert built[-2] == built[-1] == request_of_a_spec(chosen)
        assert all((built[-1] == other) == (chosen == earlier) for earlier, other in seen)
        seen.append((chosen, built[-1]))


@pytest.mark.parametrize(
    ("name", "wrong", "said"),
    [
        ("settle", "2h", "must be from 1s to 1h"),
        ("memory", "1MB", "must be a size of 300MB or more"),
        ("header", "0", "must be first, none, or the number of a row"),
        ("delimiter", "ab", "must be one ASCII character"),
        ("jobs", 65, "64"),
        ("range_rows", 0, "1"),
        ("pushdown", "seldom", "always"),
    ],
)
def test_every_face_refuses_the_same_values(name, wrong, said):
    option = getattr(Options, name)
    assert said in command.diff("a.csv", "b.csv", option.flags[-1], str(wrong)).refusal
    with pytest.raises(ReconError, match=said):
        diff("a.csv", "b.csv", **{name: wrong})
    with pytest.raises(ReconError, match=f"line [0-9]+: {name} .*{said}"):
        request_of_a_spec({name: (f"{name}: {wrong}",)})


def test_a_resource_takes_what_its_file_would():
    saved = S3Resource(url="s3://b/a.csv", delimiter="tab", header=2).load().endpoint("a", Path())
    assert saved.file_options == FileOptions(delimiter="\t", header=2)


def test_a_sample_is_not_overridden_in_silence():
    answer = command.diff("a.csv", "b.csv", "--sample", "100%", "--sample", "1%")
    assert "--sample is given more than once" in answer.refusal


@pytest.mark.parametrize(
    ("spell", "as_flag", "in_python", "in_a_spec"),
    [
        (lambda: f"{Options.key}", "--key", "key=", "`key`"),
        (lambda: f"{Options.profile}", "--profile", "profile=", "`equality`"),
        (lambda: f"{Options.structure}", "--structure", "structure=True", "`structure: true`"),
        (lambda: Options.mode("bag"), "--mode bag", 'mode="bag"', "`mode: bag`"),
        (lambda: Options.header(2), "--header 2", "header=2", "`header: 2` in its resource"),
        (lambda: Options.sample("1%"), "--sample 1%", 'sample="1%"', "--sample 1%"),
        (
            lambda: together(Options.schema("a"), Options.target_schema("b c")),
            "--schema a --target-schema 'b c'",
            'schema="a", target_schema="b c"',
            '`schema: a`, `schema: "b c"` in the target',
        ),
    ],
)
def test_each_face_spells_a_reference_in_its_own_way(spell, as_flag, in_python, in_a_spec):
    faces = {Face.COMMAND: as_flag, Face.PYTHON: in_python, Face.SPEC: in_a_spec}
    for face, spelled in faces.items():
        with facing(face):
            assert spell() == spelled


@pytest.mark.parametrize("name", ["id", "a b", "it's", "a,b", '"q"', "$HOME", "null", "é: #"])
def test_advice_means_the_same_when_it_is_pasted_into_any_face(name):
    for option, value in (
        (Options.exclude, [name]),
        (Options.key, [name, "x"]),
        (Options.casts, {name: "text"}),
        (Options.deleted, {"op": [name, "d"]}),
        (Options.version_column, name),
    ):
        wanted = option.read(value)
        flag, text = shlex.split(option(value))
        assert (flag, flags.value(option, [text])) == (option.flags[-1], wanted)
        with facing(Face.PYTHON):
            assert option.read(eval(f"dict({option(value)})")[option.name]) == wanted
        with facing(Face.SPEC):
            setting = option(value).strip("`")
        request_of_a_spec({option.name: (setting,)})
        assert getattr(load_project(Path.cwd()).spec("it").options, option.name) == wanted


def test_a_path_that_looks_like_a_flag_stays_whole():
    with pytest.raises(ReconError, match=re.escape("nope --key id.csv")):
        diff("nope --key id.csv", pl.DataFrame({"id": [1]}), key="id")


def test_the_run_of_a_spec_names_keys():
    write_resources()
    write("a.csv", "id\n1\n")
    write("b.csv", "id\n1\n")
    sides = "source: {resource: a}\ntargets: {b: {resource: b}}"
    write("profiles/it.yaml", f"version: 1\nname: it\n{sides}")
    answer = command.recon("run", "it")
    said = " ".join((answer.stdout + answer.stderr).split())
    assert "`mode: bag`" in said
    assert "--mode" not in said


def test_the_run_of_a_spec_names_a_key_of_either_side_once():
    sqlite3.connect("a.db").executescript("CREATE TABLE t (id int)").connection.close()
    write("resources/a.yaml", "url: a.db")
    sides = "source: {resource: a, table: t}\ntargets: {b: {resource: a}}"
    write("profiles/it.yaml", f"version: 1\nname: it\n{sides}")
    assert "a.db with `table`. It has: t." in command.recon("run", "it").stderr


@pytest.mark.parametrize(
    ("sides", "keywords", "said"),
    [
        (["a"], {}, "diff() missing a required argument: 'target'"),
        (["a", "b", "t"], {}, "diff() too many positional arguments"),
        (["a", "b"], {"casts": {"v": None}}, 'casts={"v": "None"}: choose from'),
        (["a", "b"], {"since": 1.5}, "must be a string, a time or a timedelta, and not a float."),
        (["a", "b"], {"abs_tol": {"v": -1}}, "abs_tol to be a number that is not negative"),
    ],
)
def test_a_wrong_call_is_explained_in_its_own_terms(sides, keywords, said):
    with pytest.raises((TypeError, ReconError), match=re.escape(said)):
        diff(*sides, **keywords)


def test_help_in_python_describes_every_keyword():
    said = " ".join(pydoc.render_doc(diff, renderer=pydoc.plaintext).split())
    assert all(f"{option.name}: {option.help}" in said for option in OPTIONS)


def test_no_repr_shows_sql_since_it_can_hold_a_password():
    sql = "dblink('password=hunter2')"
    options = Options(query=sql, target_query=sql, where=sql, target_where=sql)
    side = Target(resource="a", query=sql, where=sql)
    endpoint = side.endpoint({"a": Resource(url="a.db")}, Path())
    assert (endpoint.query, endpoint.where) == (sql, sql)
    assert "hunter2" not in repr((options, side, endpoint))


def test_no_message_outside_the_command_spells_a_flag_of_diff():
    """A flag within backticks is part of a whole command, such as `recon diff --explain`."""
    flag = re.compile(rf"(?<![\w-])({'|'.join(one.flags[-1] for one in OPTIONS)})(?![\w-])")
    package, found = Path(recon_assets.__file__).parent, []
    for path in package.rglob("*.py"):
        name, text = path.relative_to(package).as_posix(), path.read_text()
        if name.startswith("cli/") or name == "spec/options.py" or not flag.search(text):
            continue
        nodes = list(ast.walk(ast.parse(text)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        found += (
            f"{name}:{node.lineno}"
            for node in nodes
            if isinstance(node, ast.Constant)
            and node not in docstrings
            and flag.search(re.sub(r"`recon [^`]*`", "", str(node.value)))
        )
    assert found == []


def test_the_command_starts_without_pydantic():
    probe = (
        "import sys, recon_assets.cli, recon_assets.api.run; sys.exit('pydantic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.heavy
def test_a_type_checker_knows_the_keywords_and_the_fields_of_resources():
    right = [
        "from recon_assets import CsvResource, MysqlResource, PostgresResource, diff",
        "diff('a', target='b', key=['id'], digest='blake3', jobs=2, abs_tol={'a': 0.1}).passed",
        "CsvResource(url='a', delimiter=';', header=2, rows_per_second=5)",
        "PostgresResource(url='a', max_lag='5s', connections=2, password_command=['a'])",
    ]
    wrong = [
        "diff('a', 'b', keys='id')",
        "diff('a', 'b', digest='md5')",
        "diff('a', 'b', structure='yes')",
        "diff('a', 'b', casts=['a'])",
        "CsvResource(url='a', connections=2)",
        "CsvResource(url='a', delimiter=1)",
        "MysqlResource(url='a', max_lag='5s')",
    ]
    write("use.py", "\n".join(right + wrong))
    checked = [sys.executable, "-m", "mypy", "--follow-imports=silent", "use.py"]
    printed = subprocess.run(checked, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"(?m)^use.py:(\d+): error", printed)}
    assert refused == set(range(len(right) + 1, len(right + wrong) + 1))
