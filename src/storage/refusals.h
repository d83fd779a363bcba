/* The two things that laser tables refuse, because rows would silently go missing. */
#ifndef LASER_STORAGE_REFUSALS_H
#define LASER_STORAGE_REFUSALS_H

#include "utils/relcache.h"

void refuse_if_brin(Relation table, Relation index);

/* A publication can come to cover a table while laser is not loaded, so every write asks. */
void refuse_if_published(Relation table);

/* Refuse at once the commands that would publish a laser table by name, or convert one. */
void refuse_publication_member(Oid member);
void refuse_published_conversion(Oid new_relation);

#endif
