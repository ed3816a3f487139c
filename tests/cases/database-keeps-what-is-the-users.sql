-- What the user added, changed or left out stays so, and so does a table that the publisher drops.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, a int DEFAULT 1, b int DEFAULT 1);
CREATE INDEX unwanted ON t(a);
CREATE TYPE mood AS ENUM ('sad');
CREATE TABLE gone(id serial PRIMARY KEY, m mood);
INSERT INTO gone(m) VALUES ('sad');
-- @start
-- @wait
-- @subscriber
DROP INDEX unwanted;
CREATE INDEX mine ON t(b);
ALTER TABLE t ALTER a SET DEFAULT 5;
-- @publisher
ALTER TABLE t ALTER a SET DEFAULT 2, ALTER b SET DEFAULT 2, ALTER a TYPE bigint;
-- @wait
-- @publisher
ALTER INDEX unwanted RENAME TO still_unwanted;
DROP TABLE gone;
DROP TYPE mood;
-- @expect
SELECT indexname FROM pg_indexes WHERE tablename IN ('t', 'gone') ORDER BY 1;
SELECT column_default FROM information_schema.columns WHERE table_name = 't' AND column_name <> 'id' ORDER BY 1;
TABLE gone;
-- > gone_pkey
-- > mine
-- > t_pkey
-- > 2
-- > 5
-- > 1|sad
