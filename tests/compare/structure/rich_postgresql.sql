-- An invented bank, with at least one of each kind of object that a PostgreSQL schema can hold.
CREATE EXTENSION citext;
CREATE EXTENSION btree_gist;
CREATE EXTENSION hstore;
CREATE EXTENSION file_fdw;
CREATE SCHEMA lib;
CREATE SCHEMA bank;
SET search_path = bank, public;

CREATE FUNCTION lib.rounded(n numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT round(n, 2)';
CREATE DOMAIN lib.country AS char(2) CHECK (VALUE ~ '^[A-Z]+$');
CREATE SEQUENCE lib.ticket;
CREATE TABLE lib.unrelated (n int);

CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE COLLATION swedish (provider = icu, locale = 'sv');
CREATE TYPE state AS ENUM ('open', 'held', 'closed');
CREATE TYPE unused AS ENUM ('one', 'two');
CREATE TYPE address AS (street varchar(40), floor int);
CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE DOMAIN amount AS numeric(12, 2) DEFAULT 0 CHECK (VALUE > -1000);
CREATE DOMAIN fee AS amount NOT NULL CHECK (VALUE < 500);
CREATE DOMAIN tag AS text;
ALTER DOMAIN tag ADD CONSTRAINT short CHECK (length(VALUE) < 9) NOT VALID;
CREATE SEQUENCE voucher START 100 INCREMENT 5 MAXVALUE 9000;
CREATE SEQUENCE invoice;
CREATE SEQUENCE countdown INCREMENT -1 CYCLE;

CREATE TABLE customer (
    id serial PRIMARY KEY,
    mail citext NOT NULL UNIQUE,
    nick text COLLATE folded UNIQUE,
    name varchar(40) COLLATE swedish,
    code text,
    country lib.country DEFAULT 'SE',
    home address,
    tags tag[],
    scores numeric(6, 2)[],
    extra jsonb DEFAULT '{}',
    origin inet,
    flags bit(4),
    wait interval DEFAULT '1 day 2 hours',
    seen timestamptz DEFAULT now(),
    since date DEFAULT '2020-03-04',
    ratio float8 DEFAULT 0.1,
    notes text DEFAULT E'a\\b',
    words tsvector GENERATED ALWAYS AS (to_tsvector('simple', notes)) STORED,
    keeper name DEFAULT CURRENT_USER
);
CREATE UNIQUE INDEX by_code ON customer (lower(code)) WHERE code <> '';
CREATE INDEX by_name ON customer (name varchar_pattern_ops, since DESC NULLS LAST) INCLUDE (ratio);
CREATE INDEX by_notes ON customer (notes COLLATE "C");
CREATE INDEX by_words ON customer USING gin (words);
CREATE INDEX by_extra ON customer USING gin (extra jsonb_path_ops);
CREATE TABLE account (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer int NOT NULL REFERENCES customer ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    branch int NOT NULL DEFAULT 1,
    place int,
    state state NOT NULL DEFAULT 'open',
    balance amount,
    fee fee,
    reference text DEFAULT 'INV-' || nextval('invoice'),
    ticket bigint DEFAULT nextval('lib.ticket'),
    touched timestamp,
    CONSTRAINT one_place UNIQUE (customer, place) DEFERRABLE,
    CONSTRAINT in_branch UNIQUE (branch, id),
    CONSTRAINT whole CHECK (balance = lib.rounded(balance)),
    CONSTRAINT placed CHECK (place BETWEEN 1 AND 99),
    CONSTRAINT shut CHECK (state <> 'closed' OR balance = 0) NO INHERIT
);
CREATE TABLE booking (
    id int PRIMARY KEY,
    branch int,
    account bigint,
    during tstzrange,
    band span,
    CONSTRAINT of_account FOREIGN KEY (branch, account) REFERENCES account (branch, id)
        MATCH FULL ON UPDATE RESTRICT ON DELETE SET NULL,
    CONSTRAINT no_overlap EXCLUDE USING gist (branch WITH =, during WITH &&) WHERE (id > 0)
);
CREATE TABLE entry (
    id int, day date, region text, sum numeric CHECK (sum <> 0), account bigint REFERENCES account,
    PRIMARY KEY (id, day, region)
) PARTITION BY RANGE (day);
CREATE TABLE entry_2020 PARTITION OF entry FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE entry_2021 PARTITION OF entry FOR VALUES FROM ('2021-01-01') TO ('2022-01-01')
    PARTITION BY LIST (region);
CREATE TABLE entry_north PARTITION OF entry_2021 FOR VALUES IN ('north');
CREATE TABLE entry_others PARTITION OF entry_2021 DEFAULT;
CREATE TABLE entry_later PARTITION OF entry DEFAULT;
CREATE INDEX by_sum ON entry (sum);
CREATE UNIQUE INDEX once_in_2020 ON entry_2020 (id);
ALTER TABLE entry_north ADD CONSTRAINT small CHECK (sum < 1000), ALTER sum SET NOT NULL,
    ALTER sum SET DEFAULT 1, ADD CONSTRAINT of_customer FOREIGN KEY (id) REFERENCES customer;
CREATE TABLE audit (n int NOT NULL, what text CHECK (what <> ''));
CREATE TABLE old_audit (why text) INHERITS (audit);
CREATE UNLOGGED TABLE scratch OF address;
ALTER TABLE audit REPLICA IDENTITY FULL;
ALTER TABLE account REPLICA IDENTITY USING INDEX in_branch;

INSERT INTO customer (mail, keeper, seen) VALUES ('a@example.org', 'x', '2020-01-01Z');
INSERT INTO account (customer) VALUES (1);
INSERT INTO entry VALUES (1, '2020-05-06', 'north', 5, 1);
SELECT setval('voucher', 500);

CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN NEW.touched = now(); RETURN NEW; END$$;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = bank AS
    $$BEGIN INSERT INTO bank.audit VALUES (1, 'two  words'); RETURN NULL; END$$;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NEW; END$$;
CREATE TRIGGER a_touch BEFORE UPDATE OF balance ON account FOR EACH ROW
    WHEN (OLD.balance <> NEW.balance) EXECUTE FUNCTION touch();
CREATE TRIGGER b_pass BEFORE INSERT OR UPDATE ON account FOR EACH ROW EXECUTE FUNCTION pass('first');
CREATE TRIGGER noted AFTER DELETE ON account REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION note();
CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON booking FROM account INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER mirrored AFTER UPDATE ON booking FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE booking ENABLE REPLICA TRIGGER mirrored;
CREATE TRIGGER entered AFTER INSERT ON entry FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER late AFTER DELETE ON entry_later FOR EACH ROW EXECUTE FUNCTION note();
CREATE RULE keep AS ON DELETE TO audit WHERE OLD.n > 0 DO INSTEAD NOTHING;

ALTER TABLE customer ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own ON customer TO pg_monitor USING (keeper = CURRENT_USER) WITH CHECK (id > 0);
CREATE POLICY local ON customer AS RESTRICTIVE FOR SELECT USING (country = 'SE');

CREATE VIEW open_account WITH (security_barrier) AS
    SELECT id, customer, balance + 1 AS more FROM account a
    WHERE state = 'open' AND EXISTS (SELECT FROM booking b WHERE b.account = a.id)
    WITH CASCADED CHECK OPTION;
ALTER VIEW open_account ALTER customer SET DEFAULT 1;
CREATE VIEW holder AS SELECT c.mail, a.id FROM customer c JOIN account a ON a.customer = c.id;
CREATE TRIGGER held INSTEAD OF INSERT ON holder FOR EACH ROW EXECUTE FUNCTION pass();
CREATE RULE stays AS ON DELETE TO holder DO INSTEAD NOTHING;
CREATE MATERIALIZED VIEW totals AS SELECT day, sum(sum) FROM entry GROUP BY day ORDER BY day;
CREATE UNIQUE INDEX by_day ON totals (day);

CREATE FUNCTION charge(n int, rate numeric DEFAULT 2) RETURNS numeric LANGUAGE sql STABLE STRICT
    AS 'SELECT n * rate';
CREATE FUNCTION charge(s state) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 7';
CREATE PROCEDURE tidy(days int) LANGUAGE plpgsql AS $$BEGIN DELETE FROM audit WHERE n > days; END$$;
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, initcond = '1');
CREATE FUNCTION near(int, int) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT abs($1 - $2) < 2';
CREATE OPERATOR ~~~ (leftarg = int, rightarg = int, function = near, commutator = ~~~);
CREATE OPERATOR CLASS near_ops FOR TYPE int USING hash AS OPERATOR 1 ~~~, FUNCTION 1 hashint4(int);
CREATE CAST (state AS int) WITH FUNCTION charge(state) AS ASSIGNMENT;
CREATE CONVERSION to_latin FOR 'UTF8' TO 'LATIN1' FROM utf8_to_iso8859_1;
CREATE TEXT SEARCH DICTIONARY plain (template = simple, stopwords = english);
CREATE TEXT SEARCH CONFIGURATION finder (parser = default);
ALTER TEXT SEARCH CONFIGURATION finder ADD MAPPING FOR asciiword WITH plain, english_stem;

CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER archive FOREIGN DATA WRAPPER nowhere OPTIONS (token 'secret-one');
CREATE USER MAPPING FOR pg_monitor SERVER archive OPTIONS (password 'secret-two');
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE archived (n int OPTIONS (force_null 'true') CHECK (n > 0)) SERVER files
    OPTIONS (filename '/dev/null', format 'csv', delimiter ';');
CREATE PUBLICATION changes FOR TABLE audit WITH (publish = 'insert, delete');

GRANT USAGE ON SCHEMA bank TO pg_monitor;
GRANT SELECT, UPDATE (notes) ON customer TO pg_monitor;
GRANT ALL ON audit TO pg_signal_backend WITH GRANT OPTION;
GRANT SELECT ON holder, entry_2020 TO PUBLIC;
GRANT USAGE ON voucher, customer_id_seq TO pg_monitor;
REVOKE EXECUTE ON PROCEDURE tidy FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION pg_sleep FROM PUBLIC;
ALTER TABLE booking OWNER TO pg_signal_backend;
ALTER DEFAULT PRIVILEGES IN SCHEMA bank GRANT SELECT ON TABLES TO pg_monitor;

CREATE FUNCTION on_drop() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN END$$;
CREATE EVENT TRIGGER dropping ON sql_drop WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION on_drop();
