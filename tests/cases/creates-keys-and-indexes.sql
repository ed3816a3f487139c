-- A created table has the publisher's columns, keys and indexes.
-- @publisher
CREATE TABLE item(
  shop int, id int, sku varchar(20) NOT NULL UNIQUE, name text COLLATE "C", stock int, open int4range,
  PRIMARY KEY (id, shop), EXCLUDE USING gist (open WITH &&));
CREATE INDEX item_by_stock ON item (stock DESC, name);
CREATE UNIQUE INDEX item_by_name ON item (lower(name)) WHERE stock > 0;
INSERT INTO item SELECT g % 3, g, 'sku' || g, 'Name' || g, g % 5, int4range(g, g + 1) FROM generate_series(1, 1000) g;
-- @start
-- @same
-- @same
SELECT attname, format_type(atttypid, atttypmod), attnotnull, attcollation::regcollation
FROM pg_attribute WHERE attrelid = 'item'::regclass AND attnum > 0;
SELECT indisprimary, indisunique, indisexclusion, indisvalid, substring(pg_get_indexdef(indexrelid) FROM 'USING.*')
FROM pg_index WHERE indrelid = 'item'::regclass;
-- @publisher
UPDATE item SET stock = stock + 1 WHERE shop = 1;
DELETE FROM item WHERE shop = 2;
-- @same
