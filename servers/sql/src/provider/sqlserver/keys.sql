-- MCPVISOR KEYS
SELECT
    CASE WHEN i.is_primary_key = 1 THEN 'primary' WHEN i.is_unique = 1 THEN 'unique' ELSE 'index' END,
    i.name, COL_NAME(k.object_id, k.column_id), NULL, NULL, NULL, CAST(k.key_ordinal AS int)
FROM sys.indexes AS i
INNER JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id
WHERE i.object_id = OBJECT_ID(QUOTENAME(@P1) + '.' + QUOTENAME(@P2)) AND k.key_ordinal > 0
UNION ALL
SELECT
    'foreign', OBJECT_NAME(f.constraint_object_id), COL_NAME(f.parent_object_id, f.parent_column_id),
    OBJECT_SCHEMA_NAME(f.referenced_object_id), OBJECT_NAME(f.referenced_object_id),
    COL_NAME(f.referenced_object_id, f.referenced_column_id), f.constraint_column_id
FROM sys.foreign_key_columns AS f
WHERE f.parent_object_id = OBJECT_ID(QUOTENAME(@P1) + '.' + QUOTENAME(@P2))
ORDER BY 1, 2, 7
