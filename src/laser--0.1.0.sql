\echo Use "CREATE EXTENSION laser" to load this file. \quit

CREATE SCHEMA laser;
GRANT USAGE ON SCHEMA laser TO PUBLIC;

CREATE FUNCTION laser.table_handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_table_handler';

CREATE ACCESS METHOD laser TYPE TABLE HANDLER laser.table_handler;
COMMENT ON ACCESS METHOD laser IS 'columnar storage';

CREATE FUNCTION laser.version() RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_version';

CREATE FUNCTION laser.reload(build text DEFAULT NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_reload';

CREATE FUNCTION laser.list_engines(
    OUT name text, OUT file text, OUT installed_at timestamptz, OUT current boolean,
    OUT pinned boolean, OUT connections integer
) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_list_engines';

CREATE VIEW laser.engines AS SELECT * FROM laser.list_engines();

CREATE FUNCTION laser.query_counts(OUT routed boolean, OUT reason text, OUT queries bigint)
    RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_query_counts';

CREATE VIEW laser.stat_engine AS SELECT * FROM laser.query_counts();

CREATE FUNCTION laser.running_queries(
    OUT pid integer, OUT started_at timestamptz, OUT rows_scanned bigint, OUT rows_to_scan bigint,
    OUT peak_memory bigint
) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_running_queries';

CREATE VIEW laser.progress AS SELECT * FROM laser.running_queries();

GRANT SELECT ON laser.engines, laser.stat_engine, laser.progress TO PUBLIC;

-- laser_call finds each of the following by its name, in the table in src/bridge/engine.c.

CREATE FUNCTION laser.native_functions() RETURNS regprocedure[]
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.row_groups(
    regclass, OUT first_tid tid, OUT layout text, OUT stored_rows integer,
    OUT visible_rows integer, OUT first_block bigint, OUT bytes bigint
) RETURNS SETOF record
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.column_stats(
    regclass, OUT column_name name, OUT encodings text[], OUT chunks bigint, OUT bytes bigint,
    OUT nulls bigint, OUT distinct_estimate bigint
) RETURNS SETOF record
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.verify(regclass, OUT first_tid tid, OUT problem text) RETURNS SETOF record
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

-- A regclass that reads an unknown name as no table, because a dump may leave tables out.
CREATE TYPE laser.table_name;
CREATE FUNCTION laser.table_name_in(cstring) RETURNS laser.table_name
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';
CREATE FUNCTION laser.table_name_out(laser.table_name) RETURNS cstring
    STABLE STRICT LANGUAGE internal AS 'regclassout';
CREATE TYPE laser.table_name (INPUT = laser.table_name_in, OUTPUT = laser.table_name_out, LIKE = oid);
CREATE CAST (laser.table_name AS oid) WITHOUT FUNCTION AS IMPLICIT;

CREATE FUNCTION laser.may_configure(laser.table_name) RETURNS boolean STABLE
    RETURN NOT EXISTS (SELECT FROM pg_class WHERE oid = $1 AND NOT pg_has_role(relowner, 'USAGE'));

-- laser.configure() writes it, and a restore inserts. pg_dump leaves out the rows of dropped tables.
CREATE TABLE laser.preferences (
    table_name laser.table_name NOT NULL CHECK (laser.may_configure(table_name)),
    sort_by text[],
    compression integer CHECK (compression BETWEEN 0 AND 19)
) USING heap;
GRANT SELECT, INSERT ON laser.preferences TO PUBLIC;
SELECT pg_extension_config_dump(
    'laser.preferences',
    'WHERE table_name IN (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> ''t'')'
);

CREATE FUNCTION laser.configure(
    regclass, sort_by text[] DEFAULT NULL, compression integer DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.files_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.files_validator(text[], oid) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FOREIGN DATA WRAPPER laser HANDLER laser.files_handler VALIDATOR laser.files_validator;
CREATE SERVER laser_files FOREIGN DATA WRAPPER laser;
GRANT USAGE ON FOREIGN SERVER laser_files TO pg_read_server_files, pg_write_server_files;

CREATE FUNCTION laser.attach(table_name text, path text, server name DEFAULT 'laser_files')
    RETURNS regclass
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';

CREATE FUNCTION laser.export(query text, path text, server name DEFAULT 'laser_files')
    RETURNS bigint
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'laser_call';
