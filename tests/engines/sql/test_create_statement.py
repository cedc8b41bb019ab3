import pytest

from recon_assets.engines.sql.create_statement import (
    INSIDE,
    VERBATIM_MYSQL,
    Clauses,
    tokens,
)


def test_a_pattern_sees_neither_into_quotes_nor_into_parentheses_nor_into_comments():
    sql = "`NOT NULL` int CHECK (a IS NOT NULL) /* NOT NULL */ DEFAULT 'it\\'s NOT NULL' NOTNULL"
    column = Clauses(sql, "mysql")
    assert column.take("NOT NULL") is None
    assert column.take_value(f"check {INSIDE}") == "a IS NOT NULL"
    assert column.rest == "`NOT NULL` int DEFAULT 'it\\'s NOT NULL' NOTNULL"


def test_a_clause_that_nothing_took_becomes_an_object_that_shows_no_value():
    options = Clauses("`LOGIN`='app:secret' /*!99999 FROZEN UNTIL ('secret') */", "mysql")
    found = list(options.rest_as_objects("table option"))
    assert list(map(str, found)) == ["table option LOGIN", "table option FROZEN UNTIL"]
    assert [one.definition["value"] for one in found] == ["'app:secret'", "FROZEN UNTIL ('secret')"]


@pytest.mark.parametrize(
    ("sql", "dialect", "expected"),
    [
        ("a--1 # b\n-- c\n", "mysql", ["a", "-", "-", "1"]),
        ("a--1", "sqlite", ["a"]),
        ("x'ff' x 'ff'", "mysql", ["x'ff'", "x", "'ff'"]),
        ("'a\\' b'", "mysql", ["'a\\' b'"]),
        ("'a\\' 'b'", VERBATIM_MYSQL, ["'a\\'", "'b'"]),
        ("t.*/* c */ a", "mysql", ["t", ".", "*", "a"]),
        ('[a \'b] "c""d" /* open', "sqlite", ["[a 'b]", '"c""d"']),
    ],
)
def test_tokens_follow_each_dialect(sql, dialect, expected):
    assert tokens(sql, dialect) == expected
