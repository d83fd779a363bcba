/*
 * The differences between PostgreSQL 15, 16, 17 and 18. The Makefile includes this header ahead of
 * every source file that sees the server's headers. The source uses the names of 15.
 *
 * Two protocols changed beyond what a macro can bridge: see storage/scan_protocols.c, and set
 * operations in plan/lift_aggregate.c.
 */
#ifndef LASER_BRIDGE_COMPAT_H
#define LASER_BRIDGE_COMPAT_H

#include "postgres.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "laser needs PostgreSQL 15, 16, 17 or 18"
#endif

/*
 * SINCE_16() and its kin add arguments, parameters or initializers, after a comma, in the versions
 * that have them. ONLY_IN_18() adds no comma.
 */

#if PG_VERSION_NUM >= 160000
#include "catalog/pg_proc_d.h"
#include "varatt.h"
#define SINCE_16(...) , __VA_ARGS__
#define RelFileNode RelFileLocator
#define rd_node rd_locator
#define relation_set_new_filenode relation_set_new_filelocator
#define inserts_since_vacuum ins_since_vacuum
#define n_dead_tuples dead_tuples
#define t_counts counts
#define t_numscans numscans
#define t_tuples_returned tuples_returned
#define pg_proc_aclcheck(function, role, mode)                                                     \
	object_aclcheck(ProcedureRelationId, function, role, mode)

#define pg_class_ownercheck(table, role) object_ownercheck(RelationRelationId, table, role)
#define query_add_permissions(query, entry)                                                        \
	((entry)->perminfoindex = 0, (void) addRTEPermissionInfo(&(query)->rteperminfos, entry))
#define entry_check_as_user(estate, entry)                                                         \
	((entry)->perminfoindex == 0                                                                   \
		 ? InvalidOid                                                                              \
		 : getRTEPermissionInfo((estate)->es_rteperminfos, entry)->checkAsUser)

/* TU_None and TU_All are 0 and 1. */
#define UpdateIndexes TU_UpdateIndexes
#else
#define SINCE_16(...)
#define query_add_permissions(query, entry) ((void) (query))
#define entry_check_as_user(estate, entry) ((entry)->checkAsUser)
#define JOIN_RIGHT_ANTI (-1)
#define UpdateIndexes bool
#endif

#if PG_VERSION_NUM >= 170000
#define SINCE_17(...) , __VA_ARGS__
#define snapshots_expire() false
#define ShmemVariableCache TransamVariables
#else
#define snapshots_expire() OldSnapshotThresholdActive()
#define SINCE_17(...)
#define F_PG_COLUMN_TOAST_CHUNK_ID InvalidOid
#endif

#if PG_VERSION_NUM >= 180000
#define SINCE_18(...) , __VA_ARGS__
#define ONLY_IN_18(...) __VA_ARGS__
#define BEFORE_18(...)
#define OpBtreeInterpretation OpIndexInterpretation
#define get_op_btree_interpretation get_op_index_interpretation
#define interpretation_strategy(meaning) ((int) (meaning)->cmptype)
#define allow_pruned_relations(estate)                                                             \
	((estate)->es_unpruned_relids = bms_add_range(NULL, 1, (int) (estate)->es_range_table_size))
#define pruning_of(append, statement)                                                              \
	((append)->part_prune_index < 0                                                                \
		 ? NULL                                                                                    \
		 : list_nth((statement)->partPruneInfos, (append)->part_prune_index))
#define F_REVERSE F_REVERSE_TEXT
#define lc_collate_is_c(oid) (OidIsValid(oid) && pg_newlocale_from_collation(oid)->collate_is_c)
#define lc_ctype_is_c(oid) (OidIsValid(oid) && pg_newlocale_from_collation(oid)->ctype_is_c)
#define parallel_scan_set_relation(scan, relation) ((scan)->phs_locator = (relation)->rd_locator)
#define bitmap_scan_disable_prefetch(state) ((void) (state))
#else
#define SINCE_18(...)
#define JOIN_RIGHT_SEMI (-2)
#define interpretation_strategy(meaning) ((meaning)->strategy)
#define allow_pruned_relations(estate) ((void) (estate))
#define pruning_of(append, statement) ((append)->part_prune_info)
#define ONLY_IN_18(...)
#define BEFORE_18(...) , __VA_ARGS__
#define parallel_scan_set_relation(scan, relation) ((scan)->phs_relid = RelationGetRelid(relation))
#define bitmap_scan_disable_prefetch(state) ((state)->prefetch_maximum = 0)
#endif

#endif
