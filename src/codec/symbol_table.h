/* Learns the substrings that some text repeats, and spells the text with them. */
#ifndef LASER_CODEC_SYMBOL_TABLE_H
#define LASER_CODEC_SYMBOL_TABLE_H

#include "codec/section.h"

#define SYMBOL_CODE_BITS 12
#define MAX_SYMBOLS (1 << SYMBOL_CODE_BITS)
#define MAX_SYMBOL_LENGTH 16

/* Strings end to end, with MAX_SYMBOL_LENGTH readable bytes after the last. */
typedef struct Text
{
	const char *bytes;
	const uint32_t *starts; /* one per string, and the total size */
	uint32_t count;
} Text;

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

/* `*estimate` is about the size that the table and the text's codes will take. */
const SymbolTable *symbol_table_learn(const Text *text, Arena *arena, size_t *estimate);

/* Writes at most a code per byte, and the number of codes of each string. Returns their total. */
size_t symbol_table_spell(const SymbolTable *table, const Text *text, uint16_t *codes,
						  int64_t *code_counts);

#endif
