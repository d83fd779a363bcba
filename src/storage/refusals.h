/* The two things that laser tables refuse, because rows would silently go missing. */
#ifndef LASER_STORAGE_REFUSALS_H
#define LASER_STORAGE_REFUSALS_H

#include "utils/relcache.h"

void refuse_if_brin(Relation table, Relation index);

/* A publication can come to cover a table while laser is not loaded, so every write asks. */
void refuse_if_published(Relation table);

/* These refuse at once a command that has extended a publication, or converts a table in one. */
void refuse_published_tables(void);
void refuse_published_conversion(Relation table);

#endif
