-- A schema for MySQL and MariaDB. rich_schemas.py explains the marks.
«|ALTER DATABASE COLLATE utf8mb4_bin;»
mysql: «|+ALTER DATABASE DEFAULT ENCRYPTION 'N' COLLATE utf8mb4_0900_as_cs;»
mariadb: «CREATE SEQUENCE voucher START 100 MAXVALUE 99999 NOCACHE;||CREATE SEQUENCE voucher START 100 MAXVALUE 999 NOCACHE;|CREATE SEQUENCE voucher START 100 MAXVALUE 99999 NOCACHE CYCLE;|CREATE SEQUENCE voucher START 5 MAXVALUE 99999 NOCACHE;|CREATE SEQUENCE voucher START 100 INCREMENT 2 MAXVALUE 99999 NOCACHE;»
mariadb: CREATE SEQUENCE ticket «|MAXVALUE 5000|CYCLE|+CACHE 5|+MINVALUE -4 START 1»;
mariadb: CREATE SEQUENCE invoice NOCACHE; «DO SETVAL(invoice, 70);|»
CREATE TABLE client (
    id «int unsigned|int|smallint unsigned|+bigint unsigned» NOT NULL «AUTO_INCREMENT|»,
    mail «varchar(60)|varchar(59)|char(60)|+varchar(61)» «COLLATE utf8mb4_unicode_ci|COLLATE utf8mb4_bin|CHARSET utf8mb3|COLLATE utf8mb4_unicode_520_ci» «NOT NULL|»,
    nick char(9) «CHARSET latin1|CHARSET ascii|+CHARSET utf8mb4» «DEFAULT 'a\\b''c'|DEFAULT 'a\\b''C'|DEFAULT 'a\\b''c '' '|»,
    `odd ``, (name` «int(5) zerofill|int(6) zerofill|int unsigned» COMMENT 'DEFAULT 1, NOT NULL',
    doc «json|longtext»,
    secret int «INVISIBLE|» DEFAULT 3,
    state «enum('open', 'it''s held', 'a,b')|enum('open', 'it''s held')|enum('it''s held', 'open', 'a,b')|+enum('open', 'it''s held', 'a,b', 'x')|varchar(20)»,
    rights «set('read', 'write')|set('read')|enum('read', 'write')»,
    seen «timestamp(3)|datetime(3)» NULL «DEFAULT now(3)|» «ON UPDATE now(3)|»,
    born «datetime(6)|datetime|date»,
    place «point|geometry|polygon» NOT NULL,
mysql:     home point «SRID 4326|SRID 3857|»,
    fee «decimal(10, 2)|decimal(10, 1)|double|+decimal(12, 2)» DEFAULT «-1.5|1.5»,
    ratio «double|double unsigned|float|double(8, 2)»,
    gross decimal(12, 2) «AS (fee * 1.2) STORED|AS (fee * 1.3) STORED|AS (fee * 1.2) VIRTUAL|»,
    flags «bit(3)|bit(4)|tinyint» DEFAULT b'101',
    mask «varbinary(4)|binary(4)|varbinary(3)» DEFAULT «0xff00|0xfe00»,
    sign varchar(5) CHECK (sign <> «'😀'|'😁'»),
    note «text|tinytext|+mediumtext»,
    words text,
    age int «CHECK (age > 0)|CHECK (age >= 0)||+CHECK (age > 1)»,
    «x int, y int|y int, x int»,
mariadb:     number bigint «DEFAULT nextval(ticket)|DEFAULT nextval(invoice)|»,
mariadb:     label varchar(20) DEFAULT (concat(«'INV-'|'inv-'», nextval(«invoice|ticket»))),
    PRIMARY KEY (id),
    «UNIQUE|» KEY by_mail (mail(«20|21|+19») «DESC|+»),
    KEY by_age («age, fee|fee, age|age|+age, fee, x»),
mariadb:     KEY by_born (born) «|IGNORED»,
mysql:     KEY by_born (born) «|INVISIBLE»,
mysql:     KEY by_lower ((«lower|upper»(nick))),
mysql:     FULLTEXT KEY by_nick (nick) «WITH PARSER ngram|»,
mariadb:     «UNIQUE KEY by_words (words),|»
    «FULLTEXT KEY by_word (words),|KEY by_word (words(9)),|»
    «SPATIAL KEY by_place (place),|»
mysql:     CONSTRAINT c_young CHECK (age < 200) «|NOT ENFORCED»,
    CONSTRAINT c_order CHECK (x < y «|OR x = y»)
) «AUTO_INCREMENT = 70|AUTO_INCREMENT = 69|»;
CREATE TABLE branch (id int PRIMARY KEY, code varchar(9) NOT NULL, UNIQUE KEY by_code (code));
CREATE TABLE payment (
    id int, day date, branch int, amount decimal(9, 2), «PRIMARY KEY (id, day)|PRIMARY KEY (id)|UNIQUE (id, day)|+PRIMARY KEY (day, id)»,
    KEY by_branch (branch)
    «, CONSTRAINT c_branch FOREIGN KEY (branch) REFERENCES branch (id) ON DELETE CASCADE|, FOREIGN KEY (branch) REFERENCES branch (id)|, FOREIGN KEY (branch) REFERENCES branch (id) ON DELETE SET NULL|, FOREIGN KEY (branch) REFERENCES branch (id) ON DELETE CASCADE ON UPDATE CASCADE|»
);
CREATE TABLE log (id int, said varchar(99) CHARSET utf8mb4 COLLATE utf8mb4_bin) «|ENGINE = MyISAM|ENGINE = MEMORY|CHARSET latin1|MAX_ROWS = 5|PARTITION BY HASH (id)»;
CREATE TABLE old (id int) «ENGINE = MyISAM|ENGINE = MEMORY|+ENGINE = InnoDB» «DELAY_KEY_WRITE = 0|DELAY_KEY_WRITE = 1»;
CREATE TABLE merged (id int) ENGINE = MERGE «UNION = (old)|» «INSERT_METHOD = LAST|INSERT_METHOD = NO»;
CREATE TABLE entry (id int PRIMARY KEY) PARTITION BY RANGE («id|id + 1») (
    PARTITION p_first VALUES LESS THAN («10|11»)
    «, PARTITION p_rest VALUES LESS THAN MAXVALUE|, PARTITION p_rest VALUES LESS THAN (99)|»
);
CREATE TABLE region (id int) PARTITION BY LIST (id) SUBPARTITION BY «HASH|KEY» (id) SUBPARTITIONS «2|3» (
    PARTITION p_north VALUES IN («1, 2|1|+1, 2, 9»)
);
CREATE TABLE spread (id int) «PARTITION BY KEY (id) PARTITIONS 2|PARTITION BY KEY (id) PARTITIONS 3|»;
mariadb: CREATE TABLE rate (
mariadb:     id int NOT NULL, since date NOT NULL, till date NOT NULL, PERIOD FOR valid (since, till),
mariadb:     views int «WITHOUT SYSTEM VERSIONING|», UNIQUE KEY by_time (id, «valid WITHOUT OVERLAPS|since, till»)
mariadb: ) WITH SYSTEM VERSIONING;
mariadb: CREATE TABLE audit (id int, a date NOT NULL, b date NOT NULL «, PERIOD FOR held (a, b)|, PERIOD FOR held (b, a)|») «WITH SYSTEM VERSIONING|»;
INSERT INTO branch VALUES (1, 'north');
INSERT INTO payment VALUES (1, '2020-01-01', 1, 5);
SET sql_mode = «'STRICT_ALL_TABLES'|''»;
«CREATE TRIGGER t_floor BEFORE INSERT ON payment FOR EACH ROW SET NEW.amount = GREATEST(NEW.amount, 0);|CREATE TRIGGER t_floor BEFORE UPDATE ON payment FOR EACH ROW SET NEW.amount = GREATEST(NEW.amount, 0);|»
SET sql_mode = '';
CREATE TRIGGER t_first «AFTER|BEFORE» UPDATE ON payment FOR EACH ROW INSERT INTO log VALUES (1, «'a  b'|'a b'|'A  b'»);
CREATE «|DEFINER = nobody@localhost» TRIGGER t_second AFTER UPDATE ON payment FOR EACH ROW «|PRECEDES t_first»
    INSERT INTO $DB.log VALUES (2, «'\\n'|'\n'»);
«|CREATE TRIGGER t_more AFTER DELETE ON branch FOR EACH ROW DELETE FROM log;»
CREATE FUNCTION vat(n «decimal(9, 2)|int») RETURNS «decimal(9, 2)|float» «DETERMINISTIC|NO SQL» RETURN n * «0.2|0.19»;
CREATE PROCEDURE purge_log(«IN|INOUT» upto int) «SQL SECURITY INVOKER|» COMMENT 'it''s quick'
BEGIN
    DELETE FROM log WHERE id «<|<=» upto; /* and nothing else */
    «COMMIT;|»
END;
«CREATE PROCEDURE vat() SELECT 1;|»
«|+CREATE FUNCTION extra() RETURNS int NO SQL RETURN 1;»
CREATE «|ALGORITHM = MERGE» «SQL SECURITY INVOKER|» VIEW large AS
    SELECT id, day, amount FROM payment WHERE amount > «1|2» «WITH CHECK OPTION|WITH LOCAL CHECK OPTION|»;
«CREATE VIEW taxed AS SELECT p.id, vat(amount) AS tax FROM payment p JOIN branch ON branch.id = p.branch;|CREATE VIEW taxed AS SELECT p.id, vat(amount) AS tax FROM payment p LEFT JOIN branch ON branch.id = p.branch;|»
CREATE EVENT e_nightly ON SCHEDULE EVERY «1 DAY|2 DAY|1 WEEK» STARTS «'2001-01-01'|'2002-01-01'» «|ENDS '2037-01-01'»
    «ON COMPLETION PRESERVE|» «|DISABLE» COMMENT 'DO it' DO CALL purge_log(«5|6»);
«CREATE EVENT e_yearly ON SCHEDULE EVERY 1 YEAR STARTS '2001-01-01' DISABLE DO DELETE FROM log;|CREATE EVENT e_yearly ON SCHEDULE EVERY 1 YEAR STARTS '2001-01-01' DO DELETE FROM log;|»
mariadb: SET sql_mode = ORACLE;
mariadb: CREATE PACKAGE fees AS FUNCTION least_fee RETURN int; END;
mariadb: «CREATE PACKAGE BODY fees AS FUNCTION least_fee RETURN int AS BEGIN RETURN 1; END; END;|CREATE PACKAGE BODY fees AS FUNCTION least_fee RETURN int AS BEGIN RETURN 2; END; END;|»
