-- A laser table and a heap twin take the same writes. "differences" must stay empty.
CREATE TABLE on_heap (id int PRIMARY KEY, day date, amount numeric(10, 2), note text) USING heap;
CREATE TABLE on_laser (LIKE on_heap INCLUDING ALL) USING laser;
CREATE VIEW differences AS
(TABLE on_heap EXCEPT ALL TABLE on_laser) UNION ALL (TABLE on_laser EXCEPT ALL TABLE on_heap);
CREATE PROCEDURE on_both(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(statement, 'on_heap');
    EXECUTE format(statement, 'on_laser');
END $$;

CALL on_both($$INSERT INTO %I
    SELECT n, date '2024-01-01' + n / 300, n / 7.0, nullif(md5(n::text), md5('5'))
    FROM generate_series(1, 100000) n$$);
CALL on_both('UPDATE %I SET amount = -amount WHERE mod(id, 1000) = 0');
CALL on_both('DELETE FROM %I WHERE id BETWEEN 500 AND 1499');
CALL on_both('INSERT INTO %I VALUES (1), (500) ON CONFLICT (id) DO UPDATE SET note = NULL');
TABLE differences;

BEGIN;
TRUNCATE on_laser;
ROLLBACK;
INSERT INTO on_laser VALUES (100001), (2);
TABLE differences;

VACUUM on_laser;
TABLE differences;
SELECT sum(visible_rows) FROM laser.row_groups('on_laser');
SELECT * FROM laser.verify('on_laser');

CREATE INDEX ON on_laser USING brin (day);

DROP VIEW differences;
DROP TABLE on_heap, on_laser;
DROP PROCEDURE on_both;
