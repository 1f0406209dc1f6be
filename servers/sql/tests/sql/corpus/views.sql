CREATE VIEW names AS SELECT id, name FROM people;
CREATE VIEW contacts AS SELECT name, email AS address FROM people;
CREATE VIEW over_contacts AS SELECT name FROM contacts;
CREATE VIEW early_people AS SELECT name FROM people WHERE email < 'b';
CREATE TABLE "Café ""menu"" | 2.0" ("prix fixe" integer);
INSERT INTO "Café ""menu"" | 2.0" VALUES (12);
CREATE TABLE cards (
    label text,
    number text,
    loud text GENERATED ALWAYS AS (upper(label)) STORED,
    ending text GENERATED ALWAYS AS (substr(number, 2)) STORED
);
INSERT INTO cards (label, number) VALUES ('work', 'xsecret');
