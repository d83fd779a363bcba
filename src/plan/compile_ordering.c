/* The Ordering of a sort operator. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/sortsupport.h"

#include "bridge/datum.h"
#include "kernels/collation.h"
#include "kernels/functions.h"
#include "plan/compile_steps.h"

/* PostgreSQL keeps a locale for as long as the process lives, and so is what we learn of it kept.
 */
typedef struct KnownLocale
{
	struct KnownLocale *next;
	locale_t source;
	Collation collation;
	TextOrdering orderings[2]; /* by whether they ignore padding */
} KnownLocale;

/* `source` is 0 for the order of bytes, and LC_GLOBAL_LOCALE for the database's own. */
static const KnownLocale *
know_locale(locale_t source)
{
	static KnownLocale *known;

	for (const KnownLocale *entry = known; entry != NULL; entry = entry->next)
		if (entry->source == source)
			return entry;

	KnownLocale *entry = MemoryContextAlloc(TopMemoryContext, sizeof(KnownLocale));
	locale_t locale = source == LC_GLOBAL_LOCALE ? duplocale(source) : source;

	if (locale != 0)
		collation_learn(&entry->collation, locale);
	else if (source != 0)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	for (int padded = 0; padded < 2; padded++)
		entry->orderings[padded] = text_ordering(locale != 0 ? &entry->collation : NULL, padded);
	entry->source = source;
	entry->next = known;
	return known = entry;
}

const Ordering *
native_text_ordering(Oid collation, bool ignores_padding)
{
	locale_t source = 0;

	if (!collation_is_deterministic(collation))
		return NULL;
	if (!lc_collate_is_c(collation))
	{
		pg_locale_t locale = pg_newlocale_from_collation(collation);

		if (locale != NULL && locale->provider != COLLPROVIDER_LIBC)
			return NULL;
		source = locale != NULL ? locale->info.lt : LC_GLOBAL_LOCALE;
	}
	return &know_locale(source)->orderings[ignores_padding].ordering;
}

typedef struct HostedOrdering
{
	Ordering ordering;
	ValueType type;
	SortSupportData support;
	MemoryContext per_call;
} HostedOrdering;

static int
compare_on_backend(const Ordering *ordering, const void *a, const void *b)
{
	HostedOrdering *hosted = (HostedOrdering *) unconstify(Ordering *, ordering);
	MemoryContext caller = MemoryContextSwitchTo(hosted->per_call);
	int order = hosted->support.comparator(value_to_datum(hosted->type, a),
										   value_to_datum(hosted->type, b), &hosted->support);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(hosted->per_call);
	return order;
}

static const Ordering *
host_ordering(Oid sort_operator, Oid type, Oid collation, bool *descending)
{
	HostedOrdering *hosted = palloc0(sizeof(HostedOrdering));

	hosted->ordering =
		(Ordering){.method = ORDER_CUSTOM, .needs_backend = true, .compare = compare_on_backend};
	hosted->type = value_type_of(type);
	hosted->support.ssup_cxt = CurrentMemoryContext;
	hosted->support.ssup_collation = collation;
	hosted->per_call =
		AllocSetContextCreate(CurrentMemoryContext, "laser comparison", ALLOCSET_DEFAULT_SIZES);
	PrepareSortSupportFromOrderingOp(sort_operator, &hosted->support);
	*descending = hosted->support.ssup_reverse;
	return &hosted->ordering;
}

static const Ordering *
native_ordering(const NativeFunction *function, Oid type, Oid collation)
{
	static const OrderingMethod methods[] = {[VALUE_INT] = ORDER_INT,
											 [VALUE_FLOAT] = ORDER_FLOAT,
											 [VALUE_NUMERIC] = ORDER_DECIMAL,
											 [VALUE_BYTES] = ORDER_BYTES};

	switch (function->compared)
	{
		case AS_THEY_ARE:
			return &plain_orderings[methods[value_type_of(type).kind]];
		case AS_TEXT:
		case AS_PADDED_TEXT:
			return native_text_ordering(collation, function->compared == AS_PADDED_TEXT);
		case AS_INTERVALS:
			return &interval_ordering;
		default:
			return NULL;
	}
}

const Ordering *
ordering_for(Oid sort_operator, Oid type, Oid collation, bool *descending)
{
	const NativeFunction *function = native_function(get_opcode(sort_operator));
	const Ordering *ordering = NULL;

	/* An operator of the user's own may use such a function for the opposite direction. */
	if (function != NULL && sort_operator < FirstGenbkiObjectId)
		ordering = native_ordering(function, type, collation);
	if (ordering == NULL)
		return host_ordering(sort_operator, type, collation, descending);
	*descending = function->option == COMPARE_GREATER;
	return ordering;
}
