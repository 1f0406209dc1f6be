CREATE EXTENSION dblink;
CREATE SEQUENCE counter;
CREATE FUNCTION double(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT $1 * 2';
CREATE FUNCTION peek() RETURNS text LANGUAGE sql STABLE AS 'SELECT max(email) FROM people';
CREATE FUNCTION meddle(int, int) RETURNS int LANGUAGE sql AS 'SELECT pg_advisory_lock(1); SELECT 1';
CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = meddle); -- noqa: LXR,PRS
CREATE AGGREGATE meddling_sum(int) (SFUNC = meddle, STYPE = int);
CREATE VIEW locking AS SELECT pg_advisory_lock(1)::text AS locked;
CREATE VIEW over_locking AS SELECT * FROM locking;
CREATE VIEW peeking AS SELECT peek();
CREATE MATERIALIZED VIEW frozen_contacts AS SELECT email AS address FROM people;
CREATE TABLE visits (year int, token text) PARTITION BY LIST (year);
CREATE TABLE visits_2024 PARTITION OF visits FOR VALUES IN (2024);
INSERT INTO visits VALUES (2024, 'secret');
CREATE SCHEMA archive;
CREATE TABLE archive.pets (id int);
ANALYZE;
