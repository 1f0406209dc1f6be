CREATE TABLE people (id integer PRIMARY KEY, name varchar(20) NOT NULL, email varchar(40) UNIQUE);
CREATE TABLE pets (
    id integer PRIMARY KEY,
    owner_id integer REFERENCES people,
    name varchar(20) DEFAULT 'Rex'
);
CREATE INDEX pets_by_owner ON pets (owner_id, name);
INSERT INTO people VALUES (1, 'Ada', 'ada@secret.example'), (2, 'Bo', 'bo@secret.example'), (3, 'Cy', NULL);
INSERT INTO pets VALUES (1, 1, 'Miso'), (2, 2, 'Pip');
