#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "bridge/datum.h"
#include "lake/exclusion.h"

static List *
add_comparison(List *constraints, Var *column, int16 strategy, const void *value)
{
	const TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY);
	Oid compared = type->btree_opintype;

	if (!OidIsValid(type->btree_opf) || IsPolymorphicType(compared) || compared == RECORDOID)
		return constraints;
	Expr *left = compared == column->vartype
					 ? (Expr *) column
					 : (Expr *) makeRelabelType((Expr *) column, compared, -1, column->varcollid,
												COERCE_IMPLICIT_CAST);
	Const *right =
		makeConst(compared, -1, column->varcollid, type->typlen,
				  value_to_datum(value_type_of(column->vartype), value), false, type->typbyval);

	return lappend(constraints,
				   make_opclause(get_opfamily_member(type->btree_opf, compared, compared, strategy),
								 BOOLOID, false, left, (Expr *) right, InvalidOid,
								 column->varcollid));
}

List *
column_constraints(Var *column, const MorselColumn *known)
{
	if (known->form == COLUMN_ENCODED && known->has_range)
		return add_comparison(
			add_comparison(NIL, column, BTGreaterEqualStrategyNumber, &known->min), column,
			BTLessEqualStrategyNumber, &known->max);
	if (known->form != COLUMN_CONSTANT)
		return NIL;
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) column;
	test->nulltesttype = vector_is_null(&known->flat, 0) ? IS_NULL : IS_NOT_NULL;
	test->location = -1;
	return test->nulltesttype == IS_NULL
			   ? list_make1(test)
			   : add_comparison(list_make1(test), column, BTEqualStrategyNumber,
								known->flat.values);
}
