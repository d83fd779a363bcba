/* The entry points of laser's SQL functions. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "loader/binding.h"
#include "loader/registry.h"

#pragma GCC visibility push(default)
PG_FUNCTION_INFO_V1(laser_table_handler);
PG_FUNCTION_INFO_V1(laser_call);
PG_FUNCTION_INFO_V1(laser_version);
PG_FUNCTION_INFO_V1(laser_reload);
PG_FUNCTION_INFO_V1(laser_list_engines);
#pragma GCC visibility pop

Datum
laser_table_handler(PG_FUNCTION_ARGS)
{
	binding_require_engine();
	PG_RETURN_POINTER(binding_table_routine());
}

/* Runs the engine's function that has the name of the SQL function. */
Datum
laser_call(PG_FUNCTION_ARGS)
{
	const char *name = get_func_name(fcinfo->flinfo->fn_oid);

	for (const SqlFunction *row = binding_require_engine()->functions; row->name != NULL; row++)
		if (strcmp(row->name, name) == 0)
			return row->function(fcinfo);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("laser engine \"%s\" has no function \"%s\"", library_build_name(binding_file()),
				   name),
			errhint("Run SELECT laser.reload() to move to the newest engine."));
}

static Datum
describe(const Engine *engine, const EngineFile *file)
{
	return CStringGetTextDatum(
		psprintf("laser %s (build %s)", engine->version, library_build_name(file)));
}

Datum
laser_version(PG_FUNCTION_ARGS)
{
	return describe(binding_require_engine(), binding_file());
}

Datum
laser_reload(PG_FUNCTION_ARGS)
{
	const char *build = PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0));
	EngineChoice choice = {.pinned = build != NULL};

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to change laser's engine"));
	if (!library_find(build, &choice.file))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				build == NULL ? errmsg("no laser engine is installed")
							  : errmsg("laser engine \"%s\" is not installed", build),
				errhint("The view laser.engines lists the installed engines."));

	const Engine *engine = library_open(&choice.file, ERROR);
	registry_choose(&choice);
	return describe(engine, &choice.file);
}

Datum
laser_list_engines(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	EngineChoice choice = registry_choice();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, library_list())
	{
		const InstalledEngine *installed = lfirst(cell);
		bool current = strcmp(installed->file.name, choice.file.name) == 0;
		Datum values[] = {
			CStringGetTextDatum(library_build_name(&installed->file)),
			CStringGetTextDatum(installed->file.name),
			TimestampTzGetDatum(installed->installed_at),
			BoolGetDatum(current),
			BoolGetDatum(current && choice.pinned),
			Int32GetDatum(registry_count_users(library_key(&installed->file))),
		};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}
