-- MCPVISOR RELATIVES
SELECT SCHEMA_NAME(t.schema_id), t.name, SCHEMA_NAME(r.schema_id), r.name, 0
FROM sys.tables AS t
INNER JOIN sys.tables AS r ON r.object_id = t.history_table_id OR r.history_table_id = t.object_id
WHERE CHARINDEX('"' + STRING_ESCAPE(LOWER(RTRIM(t.name)), 'json') + '"', REPLACE(@P1, '/', '\/')) > 0
