CREATE TABLE sales USING laser AS
SELECT n AS id, n % 3 AS shop, (n % 997 / 4.0)::numeric(10, 2) AS amount
FROM generate_series(1, 300000) n;
CREATE TABLE shops USING laser AS SELECT n AS shop, 'shop ' || n AS name FROM generate_series(0, 2) n;
CREATE TABLE heap_sales USING heap AS TABLE sales;
CREATE TABLE heap_shops USING heap AS TABLE shops;
CREATE INDEX ON sales (id);
ANALYZE sales, shops;

-- The stock executor's answer, then the engine's.
SET laser.mode = off;
SELECT name, count(*), sum(amount), avg(amount) FROM heap_sales JOIN heap_shops USING (shop)
WHERE amount > 100 GROUP BY name ORDER BY name;
SET laser.mode = require;
SELECT name, count(*), sum(amount), avg(amount) FROM sales JOIN shops USING (shop)
WHERE amount > 100 GROUP BY name ORDER BY name;

SELECT sum(id / (shop - 1)) FROM sales;
SELECT count(*) FROM sales TABLESAMPLE SYSTEM (1);

-- By cost, a scan goes to the engine and a look-up does not.
RESET laser.mode;
EXPLAIN (COSTS OFF) SELECT shop, count(*) FROM sales WHERE amount > 100 GROUP BY shop;
EXPLAIN (COSTS OFF) SELECT amount FROM sales WHERE id = 7;

DROP TABLE sales, shops, heap_sales, heap_shops;
