-- Names and values are converted, in the copy and in the stream.
-- @database ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0
-- @both
CREATE TABLE "café"(id int PRIMARY KEY, "größe" text);
-- @publisher
INSERT INTO "café" VALUES (1, 'caf' || chr(233));
-- @start
-- @wait
-- @publisher
INSERT INTO "café" VALUES (2, chr(195) || chr(169) || chr(255));
-- @expect
TABLE "café";
-- > 1|café
-- > 2|Ã©ÿ
