CREATE VIRTUAL TABLE reasoning_search USING fts5 (
    terms, content = reasoning_records, content_rowid = seq, detail = none, columnsize = 0
);

CREATE TRIGGER reasoning_search_insert AFTER INSERT ON reasoning_records BEGIN
    INSERT INTO reasoning_search (rowid, terms) VALUES (new.seq, new.terms);
END;

CREATE TRIGGER reasoning_search_update AFTER UPDATE OF terms ON reasoning_records BEGIN
    INSERT INTO reasoning_search (reasoning_search, rowid, terms)
        VALUES ('delete', old.seq, old.terms);
    INSERT INTO reasoning_search (rowid, terms) VALUES (new.seq, new.terms);
END;

CREATE TRIGGER reasoning_search_delete AFTER DELETE ON reasoning_records BEGIN
    INSERT INTO reasoning_search (reasoning_search, rowid, terms)
        VALUES ('delete', old.seq, old.terms);
END;
