/* Learns the substrings that some text repeats, and spells the text with them. */
#ifndef LASER_CODEC_SYMBOL_TABLE_H
#define LASER_CODEC_SYMBOL_TABLE_H

#include "codec/text.h"

#define SYMBOL_CODE_BITS 12
#define MAX_SYMBOLS (1 << SYMBOL_CODE_BITS)
#define MAX_SYMBOL_LENGTH 16

typedef struct Symbol
{
	uint64_t words[2]; /* its bytes, then zeros */
} Symbol;

#define SYMBOL_TIERS 6
#define TIER_SLOT_BITS 12

/* The first 256 symbols are the single bytes, so that any text can be spelled. */
typedef struct SymbolTable
{
	uint32_t count;
	Symbol symbols[MAX_SYMBOLS];
	uint8_t lengths[MAX_SYMBOLS];
	uint16_t slots[SYMBOL_TIERS][1 << TIER_SLOT_BITS];
} SymbolTable;

/* `*code_count` is about the number of codes that the text will take. */
const SymbolTable *symbol_table_learn(const Text *text, Arena *arena, size_t *code_count);

/* The most bytes, and so codes, in one call of symbol_table_spell(). */
#define SPELLING_BATCH 8192

/*
 * Spells a batch of the text from `place` on, and returns the number of codes. Adds to
 * `code_counts`, which has an entry per string.
 */
size_t symbol_table_spell(const SymbolTable *table, const Text *text, TextPlace *place,
						  uint16_t *codes, int64_t *code_counts);

#endif
