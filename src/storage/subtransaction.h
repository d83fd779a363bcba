/* Runs a part of some work so that its error need not end the rest. */
#ifndef LASER_STORAGE_SUBTRANSACTION_H
#define LASER_STORAGE_SUBTRANSACTION_H

/*
 * Calls `work` in a subtransaction, and returns its error or NULL. The subtransaction is always
 * rolled back. That releases its locks, on standbys too, and ends the report of a command's
 * progress, but undoes no change to a page and frees nothing in the caller's memory context.
 */
ErrorData *try_in_subtransaction(void (*work)(void *argument), void *argument);

#endif
