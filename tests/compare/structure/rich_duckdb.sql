-- A schema for DuckDB. rich_schemas.py explains the marks.
CREATE TYPE state AS «ENUM ('open', 'it''s held')|ENUM ('open')|ENUM ('it''s held', 'open')»;
«CREATE TYPE money AS decimal(10, 2);|CREATE TYPE money AS decimal(10, 1);|»
CREATE TYPE place AS STRUCT(x «double|float», y double);
CREATE SEQUENCE numbers «START 9|START 8|START 9 MAXVALUE 99|START 9 CYCLE|START 9 INCREMENT 2»;
CREATE SEQUENCE invoice «START 70|»;
«CREATE SEQUENCE voucher START 100;|CREATE SEQUENCE voucher;|»
CREATE TABLE branch (
    id int «DEFAULT nextval('numbers')|» PRIMARY KEY,
    code text «COLLATE NOCASE|COLLATE NOACCENT|» «NOT NULL|» «UNIQUE|»,
    "odd, (name" state,
    fees «decimal(9, 2)[]|decimal(9, 1)[]|decimal(9, 2)[3]»,
    seen «timestamptz|timestamp» «DEFAULT now()|»,
    shape STRUCT(a «bigint|int», b text),
    label text DEFAULT concat(«'INV-'|'inv-'», nextval('invoice')),
    age int «CHECK (age > 0)|CHECK (age >= 0)|»,
    twice int «AS (age * 2)|AS (age * 3)|»
);
CREATE TABLE payment (id int, branch int «REFERENCES branch (id)|», amount «decimal(9, 2)|double»);
CREATE TABLE log (id int);
CREATE «UNIQUE|» INDEX by_amount ON payment (id, («amount + 1|amount + 2»));
CREATE MACRO vat(n, rate := «0.2|0.19») AS n «*|/» rate «, (a, b, c) AS a + b + c|»;
«CREATE MACRO above(n int) AS TABLE FROM payment WHERE amount > n;|CREATE MACRO above(n bigint) AS TABLE FROM payment WHERE amount > n;|»
CREATE VIEW large AS SELECT id FROM main.payment WHERE amount > «5|6»;
