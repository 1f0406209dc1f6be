-- A fictional shop that sells tea and teaware to other businesses.
BEGIN;

CREATE TABLE customers (
    customer_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT UNIQUE,
    country TEXT NOT NULL
);

CREATE TABLE products (
    product_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    category TEXT NOT NULL,
    unit_price NUMERIC NOT NULL CHECK (unit_price > 0)
);

CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (customer_id),
    order_date TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending'
    CHECK (status IN ('pending', 'shipped', 'delivered', 'cancelled'))
);
CREATE INDEX orders_by_customer ON orders (customer_id);

CREATE TABLE order_items (
    order_id INTEGER NOT NULL REFERENCES orders (order_id),
    product_id INTEGER NOT NULL REFERENCES products (product_id),
    quantity INTEGER NOT NULL CHECK (quantity > 0),
    unit_price NUMERIC NOT NULL,
    PRIMARY KEY (order_id, product_id)
);

CREATE VIEW order_totals AS
SELECT
    o.order_id,
    o.customer_id,
    o.order_date,
    o.status,
    round(sum(i.quantity * i.unit_price), 2) AS total
FROM orders AS o
INNER JOIN order_items AS i ON o.order_id = i.order_id
GROUP BY o.order_id;

INSERT INTO customers (name, email, country) VALUES
('Amber Kettle Café', 'orders@amber-kettle.example', 'Ireland'),
('Birch & Bramble', 'hello@birch-bramble.example', 'Canada'),
('Casa da Chaleira', 'loja@chaleira.example', 'Portugal'),
('Drizzle Books', 'desk@drizzle.example', 'Canada'),
('Eisvogel Teestube', 'post@eisvogel.example', 'Germany'),
('Fern Hollow Inn', NULL, 'New Zealand'),
('Ginkgo Corner', 'shop@ginkgo.example', 'Japan'),
('Harbour Lantern', 'crew@lantern.example', 'Ireland'),
('Igel & Eule', 'info@igel-eule.example', 'Germany'),
('Jacaranda Deli', 'deli@jacaranda.example', 'Brazil'),
('Kleine Wolke', 'hallo@wolke.example', 'Germany'),
('L''Heure Bleue', 'salon@heure-bleue.example', 'France');

INSERT INTO products (name, category, unit_price) VALUES
('Breakfast blend, 500 g', 'Tea', 14.5),
('Sencha, 250 g', 'Tea', 18.75),
('Smoked oolong, 250 g', 'Tea', 24.25),
('Peppermint, 200 g', 'Tea', 7.5),
('Cast-iron teapot', 'Teaware', 59.5),
('Glass teapot', 'Teaware', 32.25),
('Stoneware cup', 'Teaware', 9.75),
('Bamboo whisk', 'Tools', 12.5),
('Mesh strainer', 'Tools', 4.25),
('Gooseneck kettle', 'Tools', 84.5);

-- Arithmetic in place of random(), so that every demo shop is the same.
WITH RECURSIVE counter (n) AS (
    SELECT 1
    UNION ALL
    SELECT n + 1 FROM counter WHERE n < 60
)
INSERT INTO orders
SELECT
    n,
    1 + (n * n + n / 3) % 11,
    date('2025-01-01', '+' || (n * 5) || ' days'),
    CASE
        WHEN n % 9 = 4 THEN 'cancelled'
        WHEN n > 56 THEN 'pending'
        WHEN n > 50 THEN 'shipped'
        ELSE 'delivered'
    END
FROM counter;

INSERT INTO order_items
SELECT o.order_id, p.product_id, 1 + (o.order_id * 3 + p.product_id) % 7, p.unit_price
FROM orders AS o
INNER JOIN products AS p
    ON p.product_id = 1 + o.order_id % 10 OR (o.order_id * 7 + p.product_id * 5) % 6 = 0;

COMMIT;
