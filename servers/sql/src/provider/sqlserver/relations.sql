-- MCPVISOR RELATIONS
SELECT
    s.name,
    o.name,
    CASE WHEN o.is_ms_shipped = 1 THEN 'system' WHEN o.type = 'V' THEN 'view' ELSE 'table' END,
    CASE WHEN OBJECT_ID(QUOTENAME(o.name)) = o.object_id THEN 1 ELSE 0 END,
    CASE WHEN o.is_ms_shipped = 0 AND c.column_id = 1 THEN OBJECT_DEFINITION(o.object_id) END,
    c.name,
    CONCAT(TYPE_NAME(c.user_type_id), CASE
        WHEN c.user_type_id IN (165, 167, 231) AND c.max_length = -1 THEN '(max)'
        WHEN c.user_type_id IN (165, 167, 173, 175) THEN CONCAT('(', c.max_length, ')')
        WHEN c.user_type_id IN (231, 239) THEN CONCAT('(', c.max_length / 2, ')')
        WHEN c.user_type_id IN (106, 108) THEN CONCAT('(', c.[precision], ',', c.scale, ')')
    END),
    c.is_nullable,
    CASE WHEN c.is_identity = 1 THEN 'identity' ELSE OBJECT_DEFINITION(c.default_object_id) END,
    CASE WHEN c.is_computed = 1 THEN COALESCE(k.[definition], '') END
FROM sys.all_objects AS o
INNER JOIN sys.schemas AS s ON s.schema_id = o.schema_id
INNER JOIN sys.all_columns AS c ON c.object_id = o.object_id
LEFT JOIN sys.computed_columns AS k ON k.object_id = c.object_id AND k.column_id = c.column_id
WHERE o.type IN ('U', 'V')
    AND CHARINDEX('"' + STRING_ESCAPE(LOWER(RTRIM(o.name)), 'json') + '"', REPLACE(@P1, '/', '\/')) > 0
ORDER BY s.name, o.name, c.column_id
