-- A schema for SQLite. rich_schemas.py explains the marks.
CREATE TABLE branch (
    id «integer PRIMARY KEY AUTOINCREMENT|integer PRIMARY KEY|int PRIMARY KEY|integer PRIMARY KEY DESC»,
    code text «NOT NULL|» «COLLATE NOCASE|COLLATE RTRIM|» «UNIQUE|UNIQUE ON CONFLICT REPLACE|»,
    "key, (odd" «varchar(9)|varchar(8)|» «DEFAULT 'a  b'|DEFAULT 'a b'|», -- CHECK (1)
    name text «|COLLATE NOCASE» NOT NULL «ON CONFLICT IGNORE|ON CONFLICT FAIL|» DEFAULT x'ff',
    fee «decimal(9, 2)|real|text» DEFAULT -1.5e+3 «CHECK(fee<>0)|CHECK(fee<>1)|»,
    gross real «AS (fee * 1.2) STORED|AS (fee * 1.2)|AS (fee * 1.3) STORED|»
);
CREATE TABLE payment (
    id integer, day text,
    branch integer CONSTRAINT c_branch REFERENCES branch «ON DELETE SET NULL|ON DELETE SET DEFAULT|» «DEFERRABLE INITIALLY DEFERRED|DEFERRABLE|»,
    amount real, made text DEFAULT «CURRENT_TIMESTAMP|CURRENT_DATE|(datetime('now', 'localtime'))»,
    PRIMARY KEY (id, day «COLLATE NOCASE|») «ON CONFLICT ROLLBACK|ON CONFLICT REPLACE|»
    CONSTRAINT c_positive CHECK (amount > «0|-1|+1»)
) «STRICT, WITHOUT ROWID|STRICT|WITHOUT ROWID»;
CREATE TABLE log (id «integer|int» PRIMARY KEY, said, «x int, y int|y int, x int») «|WITHOUT ROWID»;
«CREATE VIRTUAL TABLE notes USING fts5(body, tokenize = porter)|CREATE VIRTUAL TABLE notes USING fts5(body)|CREATE VIRTUAL TABLE notes USING fts4(body)|CREATE TABLE notes (body)»;
CREATE «UNIQUE|» INDEX by_name ON branch («lower(name)|name|trim(name)» «DESC|+») «WHERE fee > 0|WHERE fee > 1|+»;
«CREATE INDEX by_day ON payment (made COLLATE NOCASE, amount);|CREATE INDEX by_day ON payment (made, amount);|»
INSERT INTO branch (id, code, "key, (odd", name, fee) VALUES (1, 'north', NULL, 'n', NULL);
«INSERT INTO branch (id, code, name) VALUES (9, 'gone', 'g'); DELETE FROM branch WHERE id = 9;|»
CREATE TRIGGER t_log «AFTER|BEFORE» UPDATE «OF amount|OF day|» ON payment «WHEN new.amount > 9|»
BEGIN INSERT INTO log (said) VALUES («'Paid'|'paid'|"Paid "»); END;
«CREATE TRIGGER t_keep BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'kept'); END;|CREATE TRIGGER t_keep BEFORE DELETE ON log BEGIN SELECT RAISE(IGNORE); END;|»
«|CREATE TRIGGER t_more AFTER INSERT ON branch BEGIN DELETE FROM log; END;»
CREATE VIEW large («id, sum|id, total») AS SELECT id, amount FROM payment WHERE amount «>|>=» 5;
«CREATE TRIGGER t_large INSTEAD OF DELETE ON large BEGIN DELETE FROM payment WHERE id = old.id; END;|»
«|PRAGMA user_version = 4;»
