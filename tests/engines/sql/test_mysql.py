from dataclasses import replace

import pytest

from tests.command import diff, recon
from tests.faults import record, tap
from tests.projects import write_project
from tests.servers import certificates

ALWAYS = "--pushdown", "always", "--range-rows", 3
FIFTY = ", ".join(f"({n}, {n})" for n in range(50))


@pytest.fixture(params=["mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def my(request, stores):
    return stores[request.param]


@pytest.fixture
def table(my):
    return my.create("id int PRIMARY KEY, v int", FIFTY)


# MySQL's type and values, then the same values in PostgreSQL.
TYPES = [
    ("tinyint unsigned", "0; 255", "int", "0; 255"),
    ("int(9) zerofill", "0; 12", "int", "0; 12"),
    ("mediumint", "-8388608; 8388607", "numeric(9, 2)", "-8388608; 8388607"),
    ("bigint", "-9223372036854775808; 9223372036854775807", "int8", "same"),
    ("bigint unsigned", "1; 18446744073709551615; 18446744073709551614", "numeric", "same"),
    ("decimal(65, 30)", f"0.5; -0.{'0' * 29}1; {'9' * 35}.{'9' * 30}", "numeric", "same"),
    ("decimal(18, 0)", "999999999999999999; 999999999999999998", "int8", "same"),
    ("bit(1)", "0; 1", "boolean", "false; true"),
    ("bit(64)", "0; 18446744073709551615", "numeric", "same"),
    ("bit(4)", "b'0101'; b'1000'", "bit(4)", "same"),
    ("year", "0; 1901; 2155", "int", "same"),
    ("float", "0.1; 16777216; 16777218; 1e-30", "float4", "same"),
    ("double(20, 2)", "0.25; -1234.5", "float8", "same"),
    ("enum('b', 'a', '1')", "'a'; 'b'; '1'", "text", "same"),
    ("set('x', 'y')", "''; 'y,x'; 'y'", "text", "''; 'x,y'; 'y'"),
    ("char(5)", "''; 'a  '; ' a'", "text", "''; 'a'; ' a'"),
    ("binary(2)", "X'01'; X'0101'", "bytea", "'\\x0100'; '\\x0101'"),
    ("varchar(9) CHARACTER SET latin1", "'€'; 'ñ'; 'n'", "text", "same"),
    ("varchar(9) CHARACTER SET utf16", "'🐢'; 'é'; 'a '", "text", "same"),
    ("text CHARACTER SET cp1256", "'مرحبا'; '?'; repeat('م', 3000)", "text", "same"),
    ("date", "'0001-01-01'; '2024-02-29'; '9999-12-31'", "timestamp", "same"),
    ("datetime(3)", "'1000-01-01 00:00:00.001'; '2030-01-31'", "timestamp", "same"),
    ("timestamp(6) NULL", "'1970-01-01 00:00:01'; '2038-01-19 03:14:07.5'", "timestamp", "same"),
    ("time(2)", "'00:00:00'; '23:59:59.99'; '24:00:00'", "time", "same"),
    (
        "json",
        """'{"b":1, "a":[1.0]}'; 'null'; '"x"'""",
        "jsonb",
        """'{"a":[1],"b":1}'; 'null'; '"x"'""",
    ),
]


def all_pairs(values, side):
    values = [*values.split("; "), "NULL"]
    pairs = ((a, b) for a in values for b in values)
    return ", ".join(f"({n}, {pair[side]})" for n, pair in enumerate(pairs)), len(values)


@pytest.mark.parametrize(("type_", "values", "other", "others"), TYPES, ids=[t[0] for t in TYPES])
@pytest.mark.covering("my", "type_", one_in=2)
def test_each_type_equals_its_copy_and_nothing_else(my, stores, type_, values, other, others):
    rows, count = all_pairs(values, 0)
    source = my.create(f"id int PRIMARY KEY, v {type_}", rows)
    copies, _ = all_pairs(values if others == "same" else others, 1)
    target = stores.postgresql.create(f"id int PRIMARY KEY, v {other}", copies)
    answers = [diff(source, target, *ALWAYS), diff(source, target, *ALWAYS, "--pushdown", "never")]
    assert answers[0].breaks == answers[1].breaks == {"field_divergence": count * (count - 1)}
    assert answers[0].json["digests"] == answers[1].json["digests"]


@pytest.mark.parametrize(
    ("coarse", "fine", "values"),
    [
        (
            "date",
            "datetime(6)",
            "'0000-00-00'; '2030-00-05'; '2030-02-30'; '2030-03-02'; '0000-03-01'",
        ),
        ("time", "time(6)", "'-838:59:59'; '838:59:59'; '-00:00:01'; '00:00:01'"),
    ],
)
def test_values_that_only_mysql_has_equal_only_themselves(my, coarse, fine, values):
    my.execute("SET sql_mode = 'ALLOW_INVALID_DATES'")
    (rows, count), (copies, _) = all_pairs(values, 0), all_pairs(values, 1)
    source = my.create(f"id int PRIMARY KEY, v {coarse}", rows)
    target = my.create(f"id int PRIMARY KEY, v {fine}", copies)
    keyed = my.create(f"v {coarse} UNIQUE", "(" + "), (".join(values.split("; ")) + ")")
    my.execute("SET sql_mode = ''")
    answer = diff(source, target, "--pushdown", "always", "--range-rows", 1)
    assert answer.breaks == {"field_divergence": count * (count - 1)}
    assert diff(keyed, keyed, "--key", "v", "--range-rows", 1).breaks == {}


def test_bytes_that_their_character_set_has_no_character_for_are_not_all_a_question_mark(my):
    shape = "id int PRIMARY KEY, v varbinary(2)"
    relabel = "ALTER TABLE $T MODIFY v varchar(2) CHARACTER SET cp1250"
    source = my.create(shape, "(1, X'81'), (2, X'81'), (3, X'81')", relabel)
    target = my.create(shape, "(1, X'83'), (2, '?'), (3, X'81')", relabel)
    assert diff(source, target, *ALWAYS).breaks == {"field_divergence": 2}


def test_equal_rows_stay_in_the_server(my, stores, monkeypatch):
    shape = "a int, b date, s varchar(9), d decimal(9, 2), t timestamp(6) NULL, PRIMARY KEY (a, b)"
    rows = ", ".join(f"({n // 4}, '2030-01-0{n % 4 + 1}', 's{n}', {n}.5, NULL)" for n in range(40))
    source, target = my.create(shape, rows), stores.postgresql.create(shape, rows)
    calls = []
    tap(monkeypatch, source, fetch=record(calls), scan=None)
    assert diff(source, target, *ALWAYS).breaks == {}
    assert [keys.irregular for keys, *_ in calls] == [True]


def test_a_lane_that_the_server_cuts_short_never_passes_as_equal(my):
    """The two tables differ only past `max_allowed_packet` bytes of one range."""
    shape = "id int PRIMARY KEY, v text"
    rows = ", ".join(f"({n}, repeat('x', 4000))" for n in range(30))
    source = my.create(shape, rows)
    target = my.create(
        shape, rows, "UPDATE $T SET v = concat(repeat('x', 3999), 'y') WHERE id = 29"
    )
    [(usual,)] = my.execute("SELECT @@global.max_allowed_packet")
    my.execute("SET GLOBAL max_allowed_packet = 65536")
    try:
        assert diff(source, target, "--pushdown", "always").breaks == {"field_divergence": 1}
    finally:
        my.execute(f"SET GLOBAL max_allowed_packet = {usual}")


def with_values_too_large_to_convert(server):
    shape = "id int PRIMARY KEY, v mediumtext CHARACTER SET cp1251"
    sides = [server.create(shape, f"(1, concat(repeat('x', 99999), '{c}'))") for c in "ab"]
    [(usual,)] = server.execute("SELECT @@global.max_allowed_packet")
    server.execute("SET GLOBAL max_allowed_packet = 65536")
    try:
        return diff(*sides, "--pushdown", "always")
    finally:
        server.execute(f"SET GLOBAL max_allowed_packet = {usual}")


def test_a_value_too_large_for_mariadb_to_convert_gives_no_verdict(stores):
    answer = with_values_too_large_to_convert(stores.mariadb)
    assert (answer.json["outcome"], "max_allowed_packet" in answer.said) == ("inconclusive", True)


@pytest.mark.slow
def test_mysql_converts_such_a_value_whole(stores):
    assert with_values_too_large_to_convert(stores.mysql).breaks == {"field_divergence": 1}


def test_a_row_that_takes_several_packets_is_read_whole(my, stores):
    [(usual,)] = my.execute("SELECT @@global.max_allowed_packet")
    my.execute("SET GLOBAL max_allowed_packet = 67108864")
    rows = "(1, 'a', 'b'), (2, repeat('a', 16000000), concat(repeat('b', 9000000), '{}'))"
    rows += ", (3, '', NULL)"
    source = my.create("id int, a longtext, b longtext", rows.format("x"))
    target = stores.postgresql.create("id int PRIMARY KEY, a text, b text", rows.format("y"))
    answer = diff(source, target)
    my.execute(f"SET GLOBAL max_allowed_packet = {usual}")
    assert (answer.breaks, answer.json["columns"]) == ({"field_divergence": 1}, {"b": 1})


def test_a_write_during_the_run_is_not_seen(my, table, monkeypatch):
    copy = my.create("id int PRIMARY KEY, v int", FIFTY)

    def after_a_write(real, *args):
        my.execute(f"UPDATE {copy.table} SET v = v + 1")
        return real(*args)

    tap(monkeypatch, copy, reader=after_a_write)
    assert diff(table, copy, *ALWAYS).breaks == {}


def test_a_table_with_no_snapshot_says_so(my, table):
    copy = my.create("id int PRIMARY KEY, v int", FIFTY, "ALTER TABLE $T ENGINE = MyISAM")
    result = diff(table, copy).json
    assert result["outcome"] == "passed"
    assert [result[side]["snapshot"][:4] for side in ("source", "target")] == ["one ", "none"]


def test_a_scan_that_one_target_cuts_short_leaves_the_snapshot_for_the_next(my, stores):
    rows = "SELECT a.id * 2500 + b.id * 50 + c.id, repeat('x', 200) FROM {0} a, {0} b, {0} c"
    source = my.create("id int, v text", rows.format(my.create("id int, v int", FIFTY).table))
    write_project(source, {"a": stores.csv.create('id,v\n1,"\n'), "b": source}, key=["id"], jobs=64)
    targets = recon("run", "orders", "--json").json["targets"]
    assert [result["outcome"] for result in targets.values()] == ["inconclusive", "passed"]


def test_select_is_the_only_right_needed_and_it_is_needed_on_every_column(my, table):
    assert diff(my.as_user(table, "GRANT SELECT ON $T TO $U"), table, *ALWAYS).breaks == {}
    partly = my.as_user(table, "GRANT SELECT (id) ON $T TO $U")
    assert "SELECT on all of it" in diff(partly, partly, "--key", "id").refusal


def test_a_wrong_password_is_not_shown(my, table):
    user = my.as_user(table)
    refusal = diff(replace(user, location=user.location.replace("horse", "mule")), table).refusal
    assert "Access denied" in refusal
    assert "mule" not in refusal


def test_a_name_in_double_quotes_is_a_column_in_a_filter(table):
    assert diff(table, table, "--where", "\"v\" < 5 AND id LIKE '%'").json["rows"]["source"] == 5


def test_tls_options_in_the_url_are_honoured(my, table, tmp_path):
    certificates.authority().cert_pem.write_to_path(tmp_path / "ca.pem")
    certificates.trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    user = my.as_user(table, "GRANT SELECT ON $T TO $U", "ALTER USER $U REQUIRE SSL")

    def asking(options):
        return diff(replace(user, location=f"{user.location}?{options}"), table)

    assert asking("ssl-mode=VERIFY_IDENTITY&ssl_ca=ca.pem").breaks == {}
    assert "CERTIFICATE_VERIFY_FAILED" in asking("ssl_ca=other.pem").refusal
    assert "Access denied" in asking("ssl_mode=disabled").refusal
    assert "no option 'sslmode'" in asking("sslmode=require").refusal


@pytest.mark.parametrize("pushdown", ["always", "never"])
def test_an_invalid_enum_value_is_not_the_empty_label(my, pushdown):
    source, same, other = (my.create("id int PRIMARY KEY, v enum('', 'a')") for _ in "123")
    for place, index in ((source, 0), (same, 0), (other, 1)):
        my.execute(f"INSERT IGNORE INTO {place.table} VALUES (1, {index}), (2, 2), (3, NULL)")
    assert diff(source, same, "--pushdown", pushdown).breaks == {}
    assert diff(source, other, "--pushdown", pushdown).breaks == {"field_divergence": 1}
