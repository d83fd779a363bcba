#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_publication.h"
#include "commands/defrem.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "storage/refusals.h"

void
refuse_if_brin(Relation table, Relation index)
{
	if (index->rd_rel->relam == BRIN_AM_OID)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("laser table \"%s\" cannot have a BRIN index", RelationGetRelationName(table)),
			errhint("Laser skips row groups by their minimum and maximum without an index."));
}

static _Noreturn void
refuse_publishing(Relation table)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("changes to laser table \"%s\" cannot be published", RelationGetRelationName(table)),
		errdetail("Logical decoding does not see them, so subscribers would miss rows."),
		errhint("Leave the table out of all publications, or make it a heap table."));
}

static bool
is_published(Relation table)
{
	PublicationDesc description;

	RelationBuildPublicationDesc(table, &description);
	return description.pubactions.pubinsert || description.pubactions.pubupdate ||
		   description.pubactions.pubdelete;
}

void
refuse_if_published(Relation table)
{
	if (!OidIsValid(table->rd_rel->relrewrite) && is_published(table))
		refuse_publishing(table);
}

static void
refuse_table_if_published(Oid id)
{
	Relation table = try_relation_open(id, AccessShareLock);

	if (table == NULL)
		return;
	refuse_if_published(table);
	relation_close(table, AccessShareLock);
}

void
refuse_published_tables(void)
{
	Oid method = get_table_am_oid("laser", true);
	ScanKeyData key;

	if (!OidIsValid(method))
		return;
	CommandCounterIncrement();
	ScanKeyInit(&key, Anum_pg_class_relam, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(method));
	Relation catalog = relation_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);

	for (HeapTuple tuple; (tuple = systable_getnext(scan)) != NULL;)
	{
		Form_pg_class table = (Form_pg_class) GETSTRUCT(tuple);

		if (table->relkind == RELKIND_RELATION && table->relpersistence == RELPERSISTENCE_PERMANENT)
			refuse_table_if_published(table->oid);
	}
	systable_endscan(scan);
	relation_close(catalog, AccessShareLock);
}

void
refuse_published_conversion(Relation table)
{
	if (is_published(table))
		refuse_publishing(table);
}
