/*
 * The differences between PostgreSQL 15, 16, 17 and 18. The Makefile includes this header ahead of
 * every source file that sees the server's headers.
 */
#ifndef LASER_BRIDGE_COMPAT_H
#define LASER_BRIDGE_COMPAT_H

#include "postgres.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "laser needs PostgreSQL 15, 16, 17 or 18"
#endif

/* Parameters or arguments, with a leading comma, that only some versions have. */
#if PG_VERSION_NUM >= 180000
#define BEFORE_18(...)
#else
#define BEFORE_18(...) , __VA_ARGS__
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
