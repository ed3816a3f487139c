-- A generated column follows its expression, and a renamed input is no new expression.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED);
INSERT INTO t VALUES (1, 1);
-- @start
-- @same
-- @publisher
ALTER TABLE t RENAME a TO c;
-- @same
-- @from 17
-- @publisher
ALTER TABLE t ALTER b SET EXPRESSION AS (c * 3);
INSERT INTO t VALUES (2, 2);
-- @same
