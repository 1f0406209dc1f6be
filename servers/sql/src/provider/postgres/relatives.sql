WITH RECURSIVE kin (origin, relative, downward) AS (
    SELECT c.oid, c.oid, direction.downward
    FROM pg_catalog.pg_class AS c, (VALUES (true), (false)) AS direction (downward)
    WHERE c.relname = ANY(ARRAY(SELECT pg_catalog.json_array_elements_text($1::json)::name))
    UNION
    SELECT kin.origin, CASE WHEN kin.downward THEN i.inhrelid ELSE i.inhparent END, kin.downward
    FROM kin
    INNER JOIN pg_catalog.pg_inherits AS i
        ON kin.relative = CASE WHEN kin.downward THEN i.inhparent ELSE i.inhrelid END
)
SELECT
    n.nspname::text, c.relname::text, rn.nspname::text, r.relname::text,
    (kin.downward AND NOT r.relispartition)::text
FROM kin
INNER JOIN pg_catalog.pg_class AS c ON c.oid = kin.origin
INNER JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
INNER JOIN pg_catalog.pg_class AS r ON r.oid = kin.relative
INNER JOIN pg_catalog.pg_namespace AS rn ON rn.oid = r.relnamespace
WHERE kin.origin <> kin.relative
