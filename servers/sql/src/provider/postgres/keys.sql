WITH subject AS (
    SELECT c.oid
    FROM pg_catalog.pg_class AS c
    INNER JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
    WHERE n.nspname = $1::name AND c.relname = $2::name
)
SELECT
    CASE WHEN i.indisprimary THEN 'primary' WHEN i.indisunique THEN 'unique' ELSE 'index' END,
    c.relname::text,
    coalesce(a.attname::text, pg_catalog.pg_get_indexdef(i.indexrelid, k.n, true)),
    NULL::text, NULL::text, NULL::text, k.n
FROM subject
INNER JOIN pg_catalog.pg_index AS i ON i.indrelid = subject.oid
INNER JOIN pg_catalog.pg_class AS c ON c.oid = i.indexrelid
CROSS JOIN pg_catalog.generate_series(1, i.indnkeyatts::int) AS k (n)
LEFT JOIN pg_catalog.pg_attribute AS a ON a.attrelid = subject.oid AND a.attnum = i.indkey[k.n - 1]
UNION ALL
SELECT 'foreign', f.conname::text, a.attname::text, n.nspname::text, t.relname::text,
    b.attname::text, k.n
FROM subject
INNER JOIN pg_catalog.pg_constraint AS f ON f.conrelid = subject.oid AND f.contype = 'f'
INNER JOIN pg_catalog.pg_class AS t ON t.oid = f.confrelid
INNER JOIN pg_catalog.pg_namespace AS n ON n.oid = t.relnamespace
CROSS JOIN pg_catalog.generate_subscripts(f.conkey, 1) AS k (n)
INNER JOIN pg_catalog.pg_attribute AS a ON a.attrelid = f.conrelid AND a.attnum = f.conkey[k.n]
INNER JOIN pg_catalog.pg_attribute AS b ON b.attrelid = f.confrelid AND b.attnum = f.confkey[k.n]
-- A key to a partitioned table is repeated for each partition.
WHERE NOT (t.relispartition AND f.conparentid <> 0)
ORDER BY 1, 2, 7
