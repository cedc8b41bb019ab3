"""Changes to `rich_postgresql.sql`: some made for each object that it has, and some written out.

A change is either statements, or a pair of an old and a new text of the script.
"""

# Each query returns statements. None of them makes the schema stricter.
_IN_BANK = "'bank'::regnamespace"
_COLUMNS = f"""pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = {_IN_BANK}
    AND relkind IN ('r', 'p') AND attnum > 0 AND attinhcount = 0"""
_RELATIONS = f"pg_class WHERE relnamespace = {_IN_BANK}"
_ROUTINES = f"""pg_proc WHERE pronamespace IN ({_IN_BANK}, 'lib'::regnamespace)
    AND prolang <> (SELECT oid FROM pg_language WHERE lanname = 'internal')"""
GENERATORS = [
    f"""SELECT format('ALTER TABLE %s DROP CONSTRAINT %I CASCADE', conrelid::regclass, conname)
        FROM pg_constraint WHERE connamespace = {_IN_BANK} AND conrelid <> 0
        AND contype NOT IN ('t', 'n') AND conparentid = 0 AND coninhcount = 0""",
    f"""SELECT format('ALTER TABLE %s DROP CONSTRAINT %I, ADD %s NOT VALID',
                      conrelid::regclass, conname, pg_get_constraintdef(k.oid))
        FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE connamespace = {_IN_BANK}
        AND relkind = 'r' AND contype IN ('c', 'f') AND conparentid = 0 AND coninhcount = 0""",
    """SELECT format('ALTER DOMAIN %s DROP CONSTRAINT %I', contypid::regtype, conname)
       FROM pg_constraint WHERE contypid > 16384""",
    f"""SELECT format('DROP INDEX %s', oid::regclass) FROM {_RELATIONS} AND relkind IN ('i', 'I')
        AND NOT relispartition AND oid NOT IN (SELECT conindid FROM pg_constraint)""",
    f"""SELECT format('ALTER TABLE %s ALTER %I DROP DEFAULT', attrelid::regclass, attname)
        FROM {_COLUMNS} AND atthasdef AND attgenerated = ''""",
    f"""SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', attrelid::regclass, attname)
        FROM {_COLUMNS} AND attnotnull AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid
            AND attnum = ANY (indkey) AND (indisprimary OR indisreplident))""",
    f"""SELECT format('ALTER TABLE %s %s', oid::regclass, change) FROM unnest(ARRAY[
            'REPLICA IDENTITY NOTHING', 'OWNER TO pg_monitor', 'ENABLE ROW LEVEL SECURITY'
        ]) AS change, {_RELATIONS} AND relkind IN ('r', 'p') AND NOT relrowsecurity""",
    f"""SELECT format('GRANT UPDATE ON %s TO PUBLIC', oid::regclass)
        FROM {_RELATIONS} AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')""",
    f"""SELECT format('ALTER SEQUENCE %s %s', oid::regclass, change)
        FROM unnest(ARRAY['CYCLE', 'CACHE 20', 'INCREMENT 3', 'MAXVALUE 600']) AS change,
        {_RELATIONS} AND relkind = 'S' AND relname <> 'countdown'""",
    """SELECT format(change, tgrelid::regclass, tgname) FROM pg_trigger JOIN pg_class c
       ON c.oid = tgrelid, unnest(ARRAY['DROP TRIGGER %2$I ON %1$s',
           'ALTER TABLE %s DISABLE TRIGGER %I',
           'ALTER TABLE %s ENABLE ALWAYS TRIGGER %I']) AS change
       WHERE NOT tgisinternal AND (change LIKE 'DROP%' AND tgparentid = 0
                                   OR change LIKE 'ALTER%' AND relkind = 'r')""",
    "SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM pg_policy",
    """SELECT format('DROP RULE %I ON %s', rulename, ev_class::regclass) FROM pg_rewrite
       WHERE ev_class > 16384 AND ev_type <> '1'""",
    f"""SELECT format('ALTER ROUTINE %s %s', oid::regprocedure, change) FROM unnest(ARRAY[
            'SET work_mem = 999', 'OWNER TO pg_monitor']) AS change, {_ROUTINES}""",
    f"""SELECT format('ALTER ROUTINE %s SECURITY %s', oid::regprocedure,
                      CASE WHEN prosecdef THEN 'INVOKER' ELSE 'DEFINER' END) FROM {_ROUTINES}""",
    # Whatever depends on the schema and is no table, of any class.
    f"""SELECT format('DROP %s %s CASCADE', type, identity)
        FROM pg_depend d, pg_identify_object(classid, objid, 0)
        WHERE refobjid = {_IN_BANK} AND deptype = 'n' AND type <> 'table'
          AND identity NOT IN ('bank.state', 'bank.address', 'bank.amount', 'bank.fee', 'bank.tag',
                               'bank.span', 'bank.folded', 'bank.swedish')
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = d.objid AND deptype = 'i')""",
]

WEAKENINGS = [
    # Types and collations
    ("mail citext NOT", "mail text NOT"),
    ("mail citext NOT", 'mail citext COLLATE "C" NOT'),
    ("nick text COLLATE folded", "nick text"),
    ("COLLATE swedish", 'COLLATE "C"'),
    ("locale = 'sv'", "locale = 'de'"),
    ("ks-level2', deterministic = false", "ks-level2'"),
    ("ks-level2", "ks-level3"),
    ("name varchar(40)", "name varchar(39)"),
    ("street varchar(40)", "street varchar(4)"),
    ("'open', 'held', 'closed'", "'open', 'closed'"),
    ("'open', 'held', 'closed'", "'held', 'open', 'closed'"),
    ("'one', 'two'", "'one'"),
    (", subtype_diff = float8mi", ""),
    ("numeric(12, 2) DEFAULT 0", "numeric(11, 2) DEFAULT 0"),
    ("numeric(12, 2) DEFAULT 0", "numeric(12, 2) DEFAULT 0.00 + 0"),
    ("AS amount NOT NULL", "AS amount"),
    ("VALUE > -1000", "VALUE > -2000"),
    ("VALUE ~ '^[A-Z]+$'", "VALUE ~* '^[A-Z]+$'"),
    ("tags tag[]", "tags text[]"),
    ("numeric(6, 2)[]", "numeric(6, 1)[]"),
    ("origin inet", "origin cidr"),
    ("flags bit(4)", "flags bit(3)"),
    ("wait interval", "wait interval day to minute"),
    ("seen timestamptz", "seen timestamp"),
    ("seen timestamptz", "seen timestamptz(0)"),
    ("touched timestamp", "touched date"),
    ("ratio float8", "ratio numeric(2, 1)"),
    ("code text", "code char(9)"),
    ("ticket bigint", "ticket int"),
    """ALTER DOMAIN fee DROP CONSTRAINT fee_check;
       ALTER DOMAIN fee ADD CHECK (VALUE < 500) NOT VALID""",
    # Defaults and sequences
    "ALTER TABLE customer ALTER seen SET DEFAULT clock_timestamp()",
    "ALTER TABLE customer ALTER seen SET DEFAULT now()::date",
    "ALTER TABLE customer ALTER keeper SET DEFAULT SESSION_USER",
    "ALTER TABLE customer ALTER wait SET DEFAULT '26 hours'",
    "ALTER TABLE customer ALTER words DROP EXPRESSION",
    "ALTER TABLE account ALTER id SET GENERATED BY DEFAULT",
    "ALTER TABLE account ALTER id DROP IDENTITY",
    "ALTER TABLE account ALTER reference SET DEFAULT 'INV-' || nextval('voucher')",
    "ALTER TABLE account ALTER ticket SET DEFAULT nextval('invoice')",
    "ALTER TABLE entry_north ALTER sum DROP DEFAULT",
    "ALTER TABLE entry_north ALTER sum DROP NOT NULL",
    "ALTER SEQUENCE customer_id_seq OWNED BY NONE",
    "ALTER SEQUENCE countdown MINVALUE -5",
    "ALTER SEQUENCE voucher START 200",
    "ALTER SEQUENCE lib.ticket CYCLE",
    ("to_tsvector('simple'", "to_tsvector('english'"),
    # Constraints and indexes
    ("CASCADE DEFERRABLE INITIALLY DEFERRED", "CASCADE DEFERRABLE"),
    ("CASCADE DEFERRABLE INITIALLY DEFERRED", "CASCADE"),
    ("(customer, place) DEFERRABLE", "(customer, place)"),
    ("MATCH FULL", ""),
    ("ON DELETE SET NULL", "ON DELETE SET DEFAULT"),
    ("BETWEEN 1 AND 99", "BETWEEN 0 AND 99"),
    ("during WITH &&", "during WITH ="),
    ("WHERE (id > 0)", "WHERE (id > 5)"),
    ("WHERE code <> ''", "WHERE code > 'a'"),
    ("(lower(code))", "(code)"),
    ("name varchar_pattern_ops", "name"),
    ("DESC NULLS LAST", "DESC"),
    (" INCLUDE (ratio)", ""),
    ('notes COLLATE "C"', "notes"),
    ("extra jsonb_path_ops", "extra"),
    ("gin (words)", "btree (words)"),
    ("UNIQUE INDEX by_day", "INDEX by_day"),
    ("UNIQUE INDEX once_in_2020", "INDEX once_in_2020"),
    ("CHECK (sum < 1000)", "CHECK (sum < 2000)"),
    """ALTER TABLE customer DROP CONSTRAINT customer_mail_key;
       CREATE UNIQUE INDEX ON customer (mail text_ops)""",
    """ALTER TABLE customer DROP CONSTRAINT customer_nick_key;
       CREATE UNIQUE INDEX ON customer (nick COLLATE "C")""",
    "DROP INDEX by_sum; CREATE INDEX by_sum ON ONLY entry (sum)",
    """ALTER TABLE entry DROP CONSTRAINT entry_pkey;
       ALTER TABLE ONLY entry ADD PRIMARY KEY (id, day, region)""",
    # Partitions, inheritance and the table itself
    "DROP TABLE entry_later",
    "DROP TABLE entry_others",
    "DROP TABLE entry_north",
    ("TO ('2021-01-01')", "TO ('2020-12-31')"),
    ("IN ('north')", "IN ('south')"),
    "ALTER TABLE old_audit NO INHERIT audit",
    "ALTER TABLE scratch NOT OF",
    "ALTER TABLE booking SET UNLOGGED",
    "ALTER TABLE entry_later SET UNLOGGED",
    "ALTER TABLE audit REPLICA IDENTITY DEFAULT",
    "ALTER TABLE account REPLICA IDENTITY USING INDEX account_pkey",
    "ALTER TABLE audit SET (user_catalog_table)",
    # Triggers and rules
    ("UPDATE OF balance", "UPDATE OF state"),
    ("OLD.balance <> NEW.balance", "OLD.balance < NEW.balance"),
    ("BEFORE INSERT OR UPDATE", "BEFORE INSERT"),
    ("BEFORE INSERT OR UPDATE", "AFTER INSERT OR UPDATE"),
    ("pass('first')", "pass('second')"),
    ("REFERENCING OLD TABLE AS gone", ""),
    ("FROM account INITIALLY DEFERRED", "FROM account DEFERRABLE"),
    ("FROM account INITIALLY DEFERRED", "INITIALLY DEFERRED"),
    ("ON entry_later FOR EACH ROW", "ON entry_later FOR EACH STATEMENT"),
    ("DELETE ON entry_later", "DELETE ON entry_others"),
    ("NEW.touched = now()", "NEW.touched = NULL"),
    ("'two  words'", "'two words'"),
    ("OLD.n > 0", "OLD.n > 1"),
    "ALTER TRIGGER a_touch ON account RENAME TO c_touch",
    "ALTER TABLE account ENABLE REPLICA TRIGGER noted",
    "ALTER TABLE audit DISABLE RULE keep",
    "CREATE TRIGGER more BEFORE INSERT ON audit FOR EACH ROW EXECUTE FUNCTION pass()",
    "CREATE RULE lose AS ON INSERT TO booking DO INSTEAD NOTHING",
    "ALTER EVENT TRIGGER dropping DISABLE",
    ("IN ('DROP TABLE')", "IN ('DROP VIEW')"),
    # Row security and privileges
    "ALTER TABLE customer DISABLE ROW LEVEL SECURITY",
    "ALTER TABLE customer NO FORCE ROW LEVEL SECURITY",
    "ALTER POLICY own ON customer TO PUBLIC",
    "ALTER POLICY own ON customer USING (true)",
    "ALTER POLICY own ON customer WITH CHECK (true)",
    "CREATE POLICY anyone ON customer USING (true)",
    ("AS RESTRICTIVE", ""),
    ("RESTRICTIVE FOR SELECT", "RESTRICTIVE FOR DELETE"),
    ("UPDATE (notes)", "UPDATE (notes, code)"),
    (" WITH GRANT OPTION", ""),
    "REVOKE USAGE ON SCHEMA bank FROM pg_monitor",
    "REVOKE USAGE ON customer_id_seq FROM pg_monitor",
    "REVOKE USAGE ON TYPE state FROM PUBLIC",
    "REVOKE SELECT ON entry_2020 FROM PUBLIC",
    "REVOKE DELETE ON account FROM postgres",
    "GRANT SELECT (mail) ON holder TO pg_monitor",
    "GRANT EXECUTE ON PROCEDURE tidy TO PUBLIC",
    "GRANT EXECUTE ON FUNCTION pg_sleep TO PUBLIC",
    "GRANT SELECT ON pg_authid TO pg_monitor",
    "REVOKE EXECUTE ON FUNCTION akeys FROM PUBLIC",
    "GRANT USAGE ON FOREIGN SERVER archive TO PUBLIC",
    "ALTER SCHEMA bank OWNER TO pg_monitor",
    "ALTER VIEW holder OWNER TO pg_monitor",
    "ALTER DEFAULT PRIVILEGES IN SCHEMA bank GRANT DELETE ON TABLES TO pg_monitor",
    "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC",
    # Views and routines
    ("balance + 1 AS more", "balance + 2 AS more"),
    ("balance + 1 AS more", "balance + 1 AS most"),
    ("b.account = a.id", "b.account = b.id"),
    ("customer c JOIN", "customer c LEFT JOIN"),
    ("WITH CASCADED CHECK", "WITH LOCAL CHECK"),
    "ALTER VIEW open_account RESET (security_barrier)",
    "ALTER VIEW open_account ALTER customer DROP DEFAULT",
    ("rate numeric DEFAULT 2", "rate numeric DEFAULT 3"),
    ("STABLE STRICT", "STABLE"),
    ("STABLE STRICT", "IMMUTABLE STRICT"),
    ("round(n, 2)", "round(n, 3)"),
    ("initcond = '1'", "initcond = '0'"),
    ("sfunc = numeric_mul", "sfunc = numeric_add"),
    "ALTER FUNCTION near LEAKPROOF",
    "ALTER FUNCTION near PARALLEL SAFE",
    "ALTER FUNCTION note RESET search_path",
    # The rarer classes, and the database as a whole
    (", commutator = ~~~", ""),
    ("OPERATOR 1 ~~~", "OPERATOR 1 ="),
    (", FUNCTION 1 hashint4(int)", ""),
    ("AS ASSIGNMENT", "AS IMPLICIT"),
    ("stopwords = english", "stopwords = german"),
    ("WITH plain, english_stem", "WITH english_stem, plain"),
    ("CREATE CONVERSION", "CREATE DEFAULT CONVERSION"),
    ("secret-one", "secret-three"),
    ("secret-two", "secret-four"),
    ("force_null 'true'", "force_null 'false'"),
    ("delimiter ';'", "delimiter ':'"),
    ("'insert, delete'", "'insert'"),
    "DROP CAST (state AS int)",
    "CREATE CAST (text AS int) WITH INOUT AS ASSIGNMENT",
    "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler",
    "CREATE LANGUAGE other HANDLER plpgsql_call_handler",
    "DROP USER MAPPING FOR pg_monitor SERVER archive",
    "DROP EXTENSION hstore",
    "ALTER EXTENSION hstore SET SCHEMA lib",
    "ALTER PUBLICATION changes DROP TABLE audit",
    "ALTER PUBLICATION changes ADD TABLE entry_2020",
    "ALTER DATABASE $DB SET synchronous_commit = off",
    "ALTER DATABASE $DB CONNECTION LIMIT 5",
    "ALTER ROLE postgres IN DATABASE $DB SET row_security = off",
    "REVOKE CONNECT ON DATABASE $DB FROM PUBLIC",
]

# These keep all that the source promises, or add what no caller has to use. The result may be
# `verified`, but must list them.
ADDITIONS = [
    ("name varchar(40)", "name varchar(80)"),
    ("BETWEEN 1 AND 99", "BETWEEN 2 AND 99"),
    ("'one', 'two'", "'one', 'two', 'three'"),
    ("ON UPDATE RESTRICT", ""),
    ("balance = 0) NO INHERIT", "balance = 0)"),
    ("MAXVALUE 9000", "MAXVALUE 90000"),
    ("    id int PRIMARY KEY,\n    branch int,", "    branch int,\n    id int PRIMARY KEY,"),
    "ALTER TABLE customer ALTER seen SET DEFAULT localtimestamp",
    "ALTER TABLE booking ALTER branch SET NOT NULL",
    "ALTER TABLE booking ADD CHECK (id > 0)",
    "ALTER TABLE booking REPLICA IDENTITY FULL",
    "ALTER TABLE scratch SET LOGGED",
    ("< 9) NOT VALID", "< 9)"),
    "CREATE INDEX ON booking (account)",
    "CREATE VIEW more AS SELECT 1 AS one",
    "CREATE SEQUENCE more",
    "CREATE EXTENSION ltree",
]

# What versions 15 to 18 added, with its own weakenings.
OF_VERSION_18 = """
    CREATE TABLE rate (
        id int, during daterange, n int CONSTRAINT known NOT NULL, code text,
        twice int GENERATED ALWAYS AS (n * 2) STORED, half int GENERATED ALWAYS AS (n / 2) VIRTUAL,
        PRIMARY KEY (id, during WITHOUT OVERLAPS), UNIQUE NULLS NOT DISTINCT (code),
        CONSTRAINT positive CHECK (n > 0));
    CREATE TABLE price (
        id int NOT NULL, during daterange, branch int, account bigint,
        FOREIGN KEY (id, PERIOD during) REFERENCES rate (id, PERIOD during),
        CONSTRAINT held_by FOREIGN KEY (branch, account) REFERENCES account (branch, id)
            ON DELETE SET NULL (account));
    CREATE VIEW cheap WITH (security_invoker) AS SELECT id FROM price;
    CREATE FUNCTION twice(n int) RETURNS int RETURN n * 2;
    CREATE COLLATION ruled (provider = icu, locale = 'und', rules = '&a < z');
    CREATE PUBLICATION part FOR TABLE price (id, branch) WHERE (id > 7);
    CREATE PUBLICATION every FOR TABLES IN SCHEMA bank WITH (publish_generated_columns = stored);
"""
WEAKENINGS_OF_VERSION_18 = [
    "ALTER TABLE rate DROP CONSTRAINT known, ADD CONSTRAINT known NOT NULL n NOT VALID",
    "ALTER TABLE rate ALTER CONSTRAINT known NO INHERIT",
    "ALTER TABLE price ALTER CONSTRAINT held_by NOT ENFORCED",
    """ALTER TABLE rate DROP CONSTRAINT rate_pkey CASCADE, ADD PRIMARY KEY (id, during);
       ALTER TABLE price ADD FOREIGN KEY (id, during) REFERENCES rate""",
    ("positive CHECK (n > 0)", "positive CHECK (n > 0) NOT ENFORCED"),
    ("NULLS NOT DISTINCT", ""),
    ("(n * 2) STORED", "(n * 2) VIRTUAL"),
    ("SET NULL (account)", "SET NULL"),
    ("WITH (security_invoker)", ""),
    ("RETURN n * 2", "RETURN n * 3"),
    ("&a < z", "&a < y"),
    ("price (id, branch)", "price (id)"),
    ("WHERE (id > 7)", "WHERE (id > 8)"),
    ("FOR TABLES IN SCHEMA bank", ""),
    ("publish_generated_columns = stored", "publish_generated_columns = none"),
    "ALTER SEQUENCE voucher SET UNLOGGED",
    "REVOKE MAINTAIN ON audit FROM pg_signal_backend",
]
