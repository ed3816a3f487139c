-- One transaction defines both tables with the keys that it has dropped.
-- @publisher
CREATE TABLE a(id int PRIMARY KEY, v int);
CREATE TABLE b(id int PRIMARY KEY, v int);
-- @mapping
[[table]]
source = "public.a"
target = "public.copy_a"
[[table]]
source = "public.b"
target = "public.copy_b"
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE a DROP CONSTRAINT a_pkey, REPLICA IDENTITY FULL;
ALTER TABLE a ALTER id DROP NOT NULL;
ALTER TABLE b DROP CONSTRAINT b_pkey, REPLICA IDENTITY FULL;
ALTER TABLE b ALTER id DROP NOT NULL;
INSERT INTO a VALUES (NULL, 1);
INSERT INTO b VALUES (NULL, 2);
COMMIT;
-- @expect
TABLE copy_a UNION ALL TABLE copy_b ORDER BY v;
-- > <null>|1
-- > <null>|2
