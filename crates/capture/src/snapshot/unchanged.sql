-- Whether the table $1 still has the columns $2 with the names $3, types $4 and modifiers $5, the table $6 the name
-- $7.$8, each of the leaves $9 its file $10 and the link $11 to its parent, and the enum labels $12 their names $13.
-- A label is printed under its present name, whatever the snapshot.
SELECT NOT EXISTS (
    SELECT * FROM unnest($2::int4[], $3::text[], $4::oid[], $5::int4[])
    EXCEPT
    SELECT attnum, attname::text, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1 AND NOT attisdropped
) AND EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = $6 AND n.nspname = $7 AND c.relname = $8
) AND NOT EXISTS (
    SELECT FROM unnest($12::oid[], $13::text[]) label(id, name) JOIN pg_enum e ON e.oid = id WHERE enumlabel <> name
) AND NOT EXISTS (
    SELECT FROM unnest($9::oid[], $10::oid[], $11::oid[]) leaf(id, filenode, link)
    WHERE filenode IS DISTINCT FROM (SELECT relfilenode FROM pg_class WHERE oid = id)
       OR link IS NOT NULL AND link IS DISTINCT FROM (
           SELECT xmin::text::oid FROM pg_inherits WHERE inhrelid = id AND inhseqno = 1 AND NOT inhdetachpending
       )
)
