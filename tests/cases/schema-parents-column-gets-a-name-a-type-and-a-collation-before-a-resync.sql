-- A partition's snapshot gives the parent's column its name and type, and a pass must still give it the collation.
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, note varchar(20)) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
INSERT INTO sale VALUES (1, 'a');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale RENAME note TO remark;
ALTER TABLE sale ALTER remark TYPE text COLLATE "C";
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
