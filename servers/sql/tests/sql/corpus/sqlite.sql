CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO notes VALUES ('a note');
CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
INSERT INTO boxes VALUES (1, 0, 1);
CREATE VIRTUAL TABLE people_search USING fts5(email, content = 'people', content_rowid = 'id');
INSERT INTO people_search (people_search) VALUES ('rebuild');
CREATE VIEW broken AS SELECT * FROM dropped;
ANALYZE;
