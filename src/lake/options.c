#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "lake/options.h"

#define DEFAULT_TIMEOUT_SECONDS 30

typedef struct Option
{
	Oid catalog;
	const char *name;
	bool needs_superuser;
	bool (*accepts)(const char *value);
	const char *expected;
} Option;

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool
is_url(const char *value)
{
	return starts_with(value, "http://") || starts_with(value, "https://");
}

/* A region becomes part of a host's name. */
static bool
is_region(const char *value)
{
	return *value != '\0' && value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0';
}

static bool
is_boolean(const char *value)
{
	return parse_bool(value, NULL);
}

static bool
is_timeout(const char *value)
{
	return strlen(value) <= 4 && value[strspn(value, "0123456789")] == '\0' && atoi(value) > 0;
}

/* These go into the headers of requests. */
static bool
is_one_line(const char *value)
{
	return strpbrk(value, "\r\n") == NULL;
}

static const Option known_options[] = {
	{ForeignTableRelationId, "path", false, NULL, NULL},
	{AttributeRelationId, "column_name", false, NULL, NULL},
	{ForeignServerRelationId, "endpoint", true, is_url, "start with http:// or https://"},
	{ForeignServerRelationId, "region", false, is_region,
	 "consist of small letters, digits and hyphens"},
	{ForeignServerRelationId, "instance_credentials", true, is_boolean, "be true or false"},
	{ForeignServerRelationId, "timeout", false, is_timeout, "be 1 to 9999 seconds"},
	{UserMappingRelationId, "access_key", false, is_one_line, "be one line"},
	{UserMappingRelationId, "secret_key", false, is_one_line, "be one line"},
	{UserMappingRelationId, "session_token", false, is_one_line, "be one line"},
};

const char *
option_value(const List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

/* A partition is scanned with its parent's privileges. */
Oid
scanning_user(const EState *estate, Index table)
{
	ListCell *cell;

	foreach (cell, estate->es_plannedstmt->appendRelations)
	{
		const AppendRelInfo *member = lfirst(cell);

		if (member->child_relid == table && OidIsValid(member->parent_reloid))
			return scanning_user(estate, member->parent_relid);
	}
	return entry_check_as_user(estate, rt_fetch(table, estate->es_range_table));
}

static List *
mapping_options(Oid server, Oid user)
{
	if (!OidIsValid(user))
		user = GetUserId();
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, user, server) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, InvalidOid, server))
		return NIL;
	return GetUserMapping(user, server)->options;
}

StoreOptions
store_options(const char *path, Oid server, Oid user)
{
	List *all = list_concat(GetForeignServer(server)->options, mapping_options(server, user));
	const char *timeout = option_value(all, "timeout");
	const char *instance = option_value(all, "instance_credentials");
	StoreOptions options = {
		.path = path,
		.endpoint = option_value(all, "endpoint"),
		.region = option_value(all, "region"),
		.access_key = option_value(all, "access_key"),
		.secret_key = option_value(all, "secret_key"),
		.session_token = option_value(all, "session_token"),
		.timeout_seconds = timeout != NULL ? atoi(timeout) : DEFAULT_TIMEOUT_SECONDS,
	};

	if (path == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("the foreign table needs the option \"path\""));
	if ((options.access_key == NULL) != (options.secret_key == NULL))
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("the user mapping needs both access_key and secret_key, or neither"));
	if (instance != NULL)
		parse_bool(instance, &options.instance_credentials);
	return options;
}

void
check_path(const char *path, Oid local_role)
{
	if (path == NULL ||
		(*path != '/' && !starts_with(path, "s3://") && !starts_with(path, "hdfs://")))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("a path is required that starts with /, s3:// or hdfs://"));
	if (starts_with(path, "s3://") && strpbrk(pnstrdup(path + 5, strcspn(path + 5, "/")), ":@"))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("an S3 path must start with the name of a bucket"),
				errhint("Keys belong in a user mapping, and a host in the server's endpoint."),
				errhidestmt(true));
	if (*path == '/' && !has_privs_of_role(GetUserId(), local_role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a local path needs the privileges of %s",
					   GetUserNameFromId(local_role, false)));
	if (starts_with(path, "hdfs://") && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may name an HDFS host"));
}

/* By name, because the handler's routine may be that of an earlier engine. */
bool
is_lake_server(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return OidIsValid(handler) && strcmp(get_func_name(handler), "files_handler") == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(handler)), "laser") == 0;
}

Oid
usable_server(const char *name)
{
	Oid server = get_foreign_server_oid(name, false);

	if (!is_lake_server(server))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("server \"%s\" does not belong to the foreign-data wrapper laser", name));
	if (!DatumGetBool(
			DirectFunctionCall2(has_server_privilege_id, server, CStringGetTextDatum("USAGE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, name);
	return server;
}

/* No message quotes a value, which may be a secret. */
static void
check_option(DefElem *given, Oid catalog)
{
	StringInfo names = makeStringInfo();

	for (const Option *option = known_options; option < known_options + lengthof(known_options);
		 option++)
	{
		if (option->catalog != catalog)
			continue;
		appendStringInfo(names, " %s", option->name);
		if (strcmp(option->name, given->defname) != 0)
			continue;
		if (option->needs_superuser && !superuser())
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("only a superuser may set the option \"%s\"", option->name));
		if (option->accepts != NULL && !option->accepts(defGetString(given)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" must %s", option->name, option->expected),
					errhidestmt(true));
		return;
	}
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
			errmsg("invalid option \"%s\"", given->defname),
			errhint("The options here are:%s.", names->len > 0 ? names->data : " none"),
			errhidestmt(true));
}

Datum
validate_lake_options(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	ListCell *cell;

	foreach (cell, options)
		check_option(lfirst(cell), catalog);
	if (catalog == ForeignTableRelationId)
		check_path(option_value(options, "path"), ROLE_PG_READ_SERVER_FILES);
	PG_RETURN_VOID();
}
