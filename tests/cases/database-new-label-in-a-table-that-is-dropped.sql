-- No definition of the table ever shows the label.
-- @publisher
CREATE TYPE mood AS ENUM ('low');
CREATE TABLE gone(id int PRIMARY KEY, m mood);
CREATE TABLE stays(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood ADD VALUE 'high';
INSERT INTO gone VALUES (1, 'high');
DROP TABLE gone;
-- @start
-- @expect
TABLE gone
-- > 1|high
