-- PostgreSQL 17 and later can give a generated column another expression.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, net int, gross int GENERATED ALWAYS AS (net * 2) STORED);
INSERT INTO t VALUES (1, 10);
-- @start
-- @same
-- @cli 0 verify s
-- @from 17
-- @publisher
ALTER TABLE t ALTER gross SET EXPRESSION AS (net * 3);
INSERT INTO t VALUES (2, 100);
-- @wait
-- @cli 0 verify s
-- @same
-- @schema
