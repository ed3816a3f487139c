-- Such a database holds bytes of no known encoding.
-- @database ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, E'\377');
-- @start
-- @stops SQL_ASCII
