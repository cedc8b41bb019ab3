-- A lending library in MariaDB, with 16 tables. All values are generated.
CREATE TABLE country (code char(2) PRIMARY KEY, name varchar(40) NOT NULL UNIQUE);
CREATE TABLE town (
    id int AUTO_INCREMENT PRIMARY KEY, name varchar(40) NOT NULL, country char(2) NOT NULL,
    FOREIGN KEY (country) REFERENCES country (code));
CREATE TABLE branch (
    id int AUTO_INCREMENT PRIMARY KEY, town_id int NOT NULL, opens time DEFAULT '09:00:00',
    FOREIGN KEY (town_id) REFERENCES town (id));
CREATE TABLE librarian (
    id int AUTO_INCREMENT PRIMARY KEY, branch_id int NOT NULL, mentor_id int,
    FOREIGN KEY (branch_id) REFERENCES branch (id),
    FOREIGN KEY (mentor_id) REFERENCES librarian (id));
CREATE TABLE member (
    id int AUTO_INCREMENT PRIMARY KEY, card varchar(12) NOT NULL UNIQUE, born date DEFAULT '0000-00-00',
    active boolean NOT NULL DEFAULT true, town_id int, FOREIGN KEY (town_id) REFERENCES town (id));
CREATE TABLE publisher (id int AUTO_INCREMENT PRIMARY KEY, name varchar(40) NOT NULL);
CREATE TABLE author (id int AUTO_INCREMENT PRIMARY KEY, name varchar(40), INDEX (name));
CREATE TABLE book (
    id int AUTO_INCREMENT PRIMARY KEY, title text NOT NULL, publisher_id int, cover blob,
    price decimal(8, 2) DEFAULT 9.90, FOREIGN KEY (publisher_id) REFERENCES publisher (id));
CREATE TABLE book_author (
    book_id int, author_id int, PRIMARY KEY (book_id, author_id),
    FOREIGN KEY (book_id) REFERENCES book (id) ON DELETE CASCADE,
    FOREIGN KEY (author_id) REFERENCES author (id));
CREATE TABLE subject (id int PRIMARY KEY, name varchar(40));
CREATE TABLE volume (
    id int AUTO_INCREMENT PRIMARY KEY, book_id int NOT NULL,
    state enum('shelved', 'lent', 'lost') NOT NULL DEFAULT 'shelved',
    FOREIGN KEY (book_id) REFERENCES book (id));
CREATE TABLE loan (
    id bigint AUTO_INCREMENT PRIMARY KEY, volume_id int NOT NULL, member_id int NOT NULL,
    changed datetime(6) NOT NULL, FOREIGN KEY (volume_id) REFERENCES volume (id),
    FOREIGN KEY (member_id) REFERENCES member (id));
CREATE TABLE fine (
    loan_id bigint PRIMARY KEY, amount decimal(8, 2) NOT NULL CHECK (amount > 0),
    FOREIGN KEY (loan_id) REFERENCES loan (id));
CREATE TABLE review (id int AUTO_INCREMENT PRIMARY KEY, stars smallint, words varchar(200));
CREATE TABLE visit (branch_id int, day date);
CREATE TABLE setting (name varchar(20) PRIMARY KEY, value varchar(40));
CREATE VIEW open_loan AS SELECT id FROM loan;

CREATE TEMPORARY TABLE n AS
    WITH RECURSIVE up (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM up WHERE i < 900) SELECT i FROM up;
INSERT INTO country VALUES ('IS', 'Ísland'), ('JP', '日本');
INSERT INTO town SELECT i, concat('Town ', i), elt(1 + i % 2, 'IS', 'JP') FROM n WHERE i <= 10;
INSERT INTO branch SELECT i, i, '08:30:00' FROM n WHERE i <= 5;
INSERT INTO librarian SELECT i, 1 + i % 5, NULL FROM n WHERE i <= 20;
UPDATE librarian SET mentor_id = id + 1 WHERE id < 20;
INSERT INTO member
    SELECT i, concat('C', i), if(i % 50, '1980-01-01' + INTERVAL i DAY, '0000-00-00'), i % 3 > 0, 1 + i % 10
    FROM n WHERE i <= 200;
INSERT INTO publisher SELECT i, concat('Press ', i) FROM n WHERE i <= 8;
INSERT INTO author SELECT i, concat('Author ', i) FROM n WHERE i <= 60;
INSERT INTO book SELECT i, concat('It''s volume ', i), 1 + i % 8, unhex(md5(i)), i / 7 FROM n WHERE i <= 120;
INSERT INTO book_author SELECT i, 1 + i % 60 FROM n WHERE i <= 120;
INSERT INTO subject SELECT i, concat('Subject ', i) FROM n WHERE i <= 12;
INSERT INTO volume SELECT i, 1 + i % 120, 1 + i % 3 FROM n WHERE i <= 400;
INSERT INTO loan SELECT i, 1 + i % 400, 1 + i % 199, '2030-01-01' + INTERVAL i * 1000003 MICROSECOND FROM n;
INSERT INTO fine SELECT i, i / 10 FROM n WHERE i % 30 = 0;
INSERT INTO review SELECT i, 1 + i % 5, concat('Line one\nline ', i) FROM n WHERE i <= 90;
INSERT INTO visit SELECT 1 + i % 5, '2030-01-01' + INTERVAL i % 7 DAY FROM n WHERE i <= 140;
INSERT INTO setting VALUES ('days', '21'), ('motto', NULL);

-- These come after the rows, which the triggers would otherwise change.
CREATE VIEW fines_by_member AS
    SELECT member_id, sum(amount) AS owed FROM fine JOIN loan ON loan.id = loan_id GROUP BY member_id;
CREATE VIEW shelf AS SELECT title, state FROM volume JOIN book ON book.id = book_id;
CREATE TRIGGER lend AFTER INSERT ON loan FOR EACH ROW
    UPDATE volume SET state = 'lent' WHERE id = NEW.volume_id;
CREATE TRIGGER stamp_loan BEFORE UPDATE ON loan FOR EACH ROW SET NEW.changed = now(6);
CREATE TRIGGER cap_stars BEFORE INSERT ON review FOR EACH ROW SET NEW.stars = least(NEW.stars, 5);
CREATE FUNCTION late_fee(days int) RETURNS decimal(8, 2) DETERMINISTIC RETURN days * 0.25;
CREATE PROCEDURE write_off(lost int) UPDATE volume SET state = 'lost' WHERE id = lost;
