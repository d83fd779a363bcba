#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/varlena.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "storage/inspect.h"
#include "storage/preferences.h"

#define DEFAULT_ZSTD_LEVEL 1

/* Higher levels take hundreds of megabytes on each thread. */
#define MAX_ZSTD_LEVEL 19

/* The columns of laser.preferences, and the arguments of laser.configure(). */
enum
{
	FIELD_TABLE,
	FIELD_SORT_BY,
	FIELD_COMPRESSION,
	FIELD_COUNT
};

typedef struct Preferences
{
	HeapTuple tuple; /* NULL if the table has no row */
	Datum values[FIELD_COUNT];
	bool nulls[FIELD_COUNT];
} Preferences;

static Oid
preferences_table(void)
{
	return get_relname_relid("preferences", get_namespace_oid("laser", true));
}

/* With `prune`, deletes the rows of tables that are gone, and those that a restore has doubled. */
static Preferences
find_preferences(Relation store, Oid table, bool prune)
{
	Preferences found = {.values = {ObjectIdGetDatum(table)}, .nulls = {false, true, true}};
	SysScanDesc scan = systable_beginscan(store, InvalidOid, false, NULL, 0, NULL);

	for (HeapTuple tuple; (tuple = systable_getnext(scan)) != NULL;)
	{
		bool isnull;
		Datum subject = heap_getattr(tuple, FIELD_TABLE + 1, RelationGetDescr(store), &isnull);
		bool is_own = DatumGetObjectId(subject) == table;

		if (is_own && found.tuple == NULL)
			found.tuple = heap_copytuple(tuple);
		else if (prune && (is_own || !SearchSysCacheExists1(RELOID, subject)))
			CatalogTupleDelete(store, &tuple->t_self);
	}
	systable_endscan(scan);
	if (found.tuple != NULL)
		heap_deform_tuple(found.tuple, RelationGetDescr(store), found.values, found.nulls);
	return found;
}

static Oid
original_table(Relation relation)
{
	return OidIsValid(relation->rd_rel->relrewrite) ? relation->rd_rel->relrewrite
													: relation->rd_id;
}

static Preferences
read_preferences(Relation relation)
{
	Relation store = try_relation_open(preferences_table(), AccessShareLock);

	/* Writing must go on if somebody has renamed it. */
	if (store == NULL)
		return (Preferences){.nulls = {true, true, true}};
	Preferences found = find_preferences(store, original_table(relation), false);

	relation_close(store, AccessShareLock);
	return found;
}

int
preferred_zstd_level(Relation relation)
{
	Preferences found = read_preferences(relation);

	if (found.tuple != NULL)
		heap_freetuple(found.tuple);
	return found.nulls[FIELD_COMPRESSION] ? DEFAULT_ZSTD_LEVEL
										  : DatumGetInt32(found.values[FIELD_COMPRESSION]);
}

/* Reports at `level` why a column cannot join the key, if it cannot. */
static void
add_to_key(SortKey *key, Relation relation, const char *name, int level)
{
	int column = attnameAttNum(relation, name, false);

	if (column == InvalidAttrNumber)
	{
		ereport(level, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("sort column \"%s\" of table \"%s\" does not exist", name,
					   get_rel_name(original_table(relation))));
		return;
	}
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), column - 1);

	key->columns[key->count] = attribute->attnum;
	key->collations[key->count] = attribute->attcollation;
	key->operators[key->count] = lookup_type_cache(attribute->atttypid, TYPECACHE_LT_OPR)->lt_opr;
	if (OidIsValid(key->operators[key->count]))
		key->count++;
	else
		ereport(level, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("sort column \"%s\" has type %s, which has no order", name,
					   format_type_be(attribute->atttypid)));
}

static SortKey
resolve_key(Relation relation, Datum names, int level)
{
	SortKey key = {0};
	Datum *elements;
	int count;

	deconstruct_array(DatumGetArrayTypeP(names), TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL,
					  &count);
	if (count > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a sort key can have at most %d columns", INDEX_MAX_KEYS));
	for (int i = 0; i < count; i++)
		add_to_key(&key, relation, TextDatumGetCString(elements[i]), level);
	return key;
}

SortKey
preferred_sort_key(Relation relation)
{
	Preferences found = read_preferences(relation);

	if (found.nulls[FIELD_SORT_BY])
		return (SortKey){0};
	return resolve_key(relation, found.values[FIELD_SORT_BY], WARNING);
}

static Relation
open_own_table(Oid table)
{
	if (!pg_class_ownercheck(table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(table)),
					   get_rel_name(table));
	Relation relation = relation_open(table, ShareUpdateExclusiveLock);

	require_laser_table(relation);
	return relation;
}

Datum
configure_table(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(FIELD_TABLE))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the table must not be NULL"));
	PreventCommandIfReadOnly("laser.configure()");
	Relation relation = open_own_table(PG_GETARG_OID(FIELD_TABLE));

	if (!PG_ARGISNULL(FIELD_SORT_BY))
		resolve_key(relation, PG_GETARG_DATUM(FIELD_SORT_BY), ERROR);
	if (!PG_ARGISNULL(FIELD_COMPRESSION) && PG_GETARG_UINT32(FIELD_COMPRESSION) > MAX_ZSTD_LEVEL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("compression must be between 0 and %d", MAX_ZSTD_LEVEL));

	/* Two callers must not both prune. The lock does not stop readers. */
	Relation store = relation_open(preferences_table(), ShareUpdateExclusiveLock);
	Preferences row = find_preferences(store, relation->rd_id, true);

	for (int field = FIELD_SORT_BY; field < FIELD_COUNT; field++)
	{
		if (PG_ARGISNULL(field))
			continue;
		row.values[field] = PG_GETARG_DATUM(field);
		row.nulls[field] = false;
	}
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(store), row.values, row.nulls);

	if (row.tuple == NULL)
		CatalogTupleInsert(store, tuple);
	else
		CatalogTupleUpdate(store, &row.tuple->t_self, tuple);
	CommandCounterIncrement();
	relation_close(store, NoLock);
	relation_close(relation, NoLock);
	PG_RETURN_VOID();
}

Datum
read_table_name(PG_FUNCTION_ARGS)
{
	List *names = textToQualifiedNameList(cstring_to_text(PG_GETARG_CSTRING(0)));

	PG_RETURN_OID(RangeVarGetRelid(makeRangeVarFromNameList(names), NoLock, true));
}
