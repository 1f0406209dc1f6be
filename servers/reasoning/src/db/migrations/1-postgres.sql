ALTER TABLE reasoning_records ADD COLUMN search TSVECTOR
    GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED;

-- Without fastupdate, no search has to scan a backlog of recent inserts.
CREATE INDEX reasoning_search ON reasoning_records USING gin (search) WITH (fastupdate = off);
