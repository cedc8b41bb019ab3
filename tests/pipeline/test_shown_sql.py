"""A result shows its filters and queries, but for their secrets and sensitive values."""

import pytest

from recon_assets.pipeline.shown_sql import shown_sql


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("iban = 'a and b' OR n = 7", "iban = ? OR n = 7"),
        ("n = 7 and 'O''Neil' <> lower(IBAN)", "n = 7 and ? <> lower(IBAN)"),
        ("(n = 7 OR iban NOT IN ('a', 12))", "(n = 7 OR iban NOT IN (?, ?))"),
        ("iban BETWEEN 1 AND 20 AND n = 7", "iban BETWEEN ? AND ? AND n = 7"),
        ('"t"."iban" = "a"', '"t"."iban" = ?'),
        ("`Card No` LIKE '4%'", "`Card No` LIKE ?"),
        ('{"iban": {"$in": ["a", "b"]}}', '{"iban": {"$in": [?, ?]}}'),
        ("SELECT iban, 'x' FROM t WHERE n = 7", "SELECT iban, 'x' FROM t WHERE n = 7"),
        ("token = 'open' AND bypass=1", "token = 'open' AND bypass=1"),
        ("FROM f('host=h password=p4ss port=1')", "FROM f('host=h password=*** port=1')"),
        ("FROM f('password=''p 4'' port=1')", "FROM f('password=*** port=1')"),
        ("FROM f('Server=h;PWD={a;b};Uid=u')", "FROM f('Server=h;PWD=***;Uid=u')"),
        ("FROM f('mysql://u:p@ss@h:1/d')", "FROM f('mysql://u:***@h:1/d')"),
        ("FROM 's3://b/f&s3_secret_access_key=k'", "FROM 's3://b/f&s3_secret_access_key=***'"),
    ],
)
def test_only_secrets_and_sensitive_values_are_withheld(sql, shown):
    assert shown_sql(sql, ["iban", "card_no"]) == shown.replace("?", "(withheld)")
