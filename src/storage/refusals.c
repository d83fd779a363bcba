#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_am.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_rel.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "storage/group_scan.h"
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

/* The catalog row is too new for the system caches. */
static Oid
table_of_member(Oid member)
{
	Relation catalog = relation_open(PublicationRelRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_publication_rel_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(member));
	SysScanDesc scan =
		systable_beginscan(catalog, PublicationRelObjectIndexId, true, SnapshotSelf, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (tuple == NULL)
		elog(ERROR, "could not find publication member %u", member);
	Oid table = ((Form_pg_publication_rel) GETSTRUCT(tuple))->prrelid;

	systable_endscan(scan);
	relation_close(catalog, AccessShareLock);
	return table;
}

void
refuse_publication_member(Oid member)
{
	ListCell *cell;

	foreach (cell,
			 GetPubPartitionOptionRelations(NIL, PUBLICATION_PART_LEAF, table_of_member(member)))
	{
		Relation table = relation_open(lfirst_oid(cell), AccessShareLock);

		if (relation_is_laser(table))
			refuse_publishing(table);
		relation_close(table, AccessShareLock);
	}
}

void
refuse_published_conversion(Oid new_relation)
{
	Relation copy = RelationIdGetRelation(new_relation);

	if (copy == NULL)
		return;
	if (relation_is_laser(copy) && OidIsValid(copy->rd_rel->relrewrite))
	{
		Relation table = relation_open(copy->rd_rel->relrewrite, NoLock);

		if (!relation_is_laser(table) && is_published(table))
			refuse_publishing(table);
		relation_close(table, NoLock);
	}
	RelationClose(copy);
}
