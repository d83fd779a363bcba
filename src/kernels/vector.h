/* Values and column vectors: what the codec, the kernels and the operators exchange. */
#ifndef LASER_KERNELS_VECTOR_H
#define LASER_KERNELS_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The most rows in one mini-batch. */
#define BATCH_CAPACITY 2048

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Every SQL type maps to one kind. All kinds but VALUE_BYTES are one 64-bit word wide. */
typedef enum ValueKind
{
	VALUE_INT,     /* any by-value type but the floats, sign-extended; a boolean is 0 or 1 */
	VALUE_FLOAT,   /* a double; float4 is widened */
	VALUE_NUMERIC, /* a Decimal: see decimal.h */
	VALUE_BYTES    /* a ByteString: a varlena's detoasted payload, or another by-reference image */
} ValueKind;

#define STRING_INLINE_LENGTH 12

/*
 * Short strings lie in the struct, padded with zeros, so two of them are equal when their two
 * words are. Longer ones keep their first bytes there and point to the whole.
 */
typedef union ByteString
{
	struct
	{
		uint32_t length;
		char prefix[4];
		const char *pointer;
	};
	struct
	{
		uint32_t inline_length;
		char inline_bytes[STRING_INLINE_LENGTH];
	};
	uint64_t words[2];
} ByteString;

typedef union Value
{
	int64_t word;
	double real;
	ByteString string;
} Value;

/*
 * One column of a mini-batch. Row i is values[i], or values[codes[i]] in a dictionary vector.
 * The value under a NULL is arbitrary and must not be followed as a pointer; the code under a
 * NULL is still below dictionary_size. A vector and all that it points to belong to its producer
 * and last until that producer's next batch.
 */
typedef struct Vector
{
	const void *values;
	const uint8_t *nulls;  /* one byte (0 or 1) per row, or NULL if there is none */
	const uint16_t *codes; /* NULL in a flat vector */
	uint32_t dictionary_size;
	uint64_t dictionary_id; /* within a query, equal ids mean equal dictionaries; never 0 */
} Vector;

ALWAYS_INLINE size_t
value_width(ValueKind kind)
{
	return kind == VALUE_BYTES ? sizeof(ByteString) : sizeof(int64_t);
}

ALWAYS_INLINE const char *
string_bytes(const ByteString *string)
{
	return string->length <= STRING_INLINE_LENGTH ? string->inline_bytes : string->pointer;
}

/* The first `count` bytes, of at most eight, as a little-endian word. It reads no others. */
ALWAYS_INLINE uint64_t
load_bytes(const char *bytes, uint32_t count)
{
	const uint8_t *octets = (const uint8_t *) bytes;
	uint32_t head;
	uint32_t tail;

	if (count == 0)
		return 0;
	if (count < 4)
		return octets[0] | octets[count / 2] << count / 2 * 8 |
			   octets[count - 1] << (count - 1) * 8;
	memcpy(&head, bytes, sizeof(head));
	memcpy(&tail, bytes + count - 4, sizeof(tail));
	return head | (uint64_t) tail << (count - 4) * 8;
}

/* A long result borrows `bytes`. It is built in registers: copying into it would stall its reader.
 */
ALWAYS_INLINE ByteString
string_make(const char *bytes, uint32_t length)
{
	if (length <= 4)
		return (ByteString){.words = {length | load_bytes(bytes, length) << 32, 0}};
	return (ByteString){.words = {length | load_bytes(bytes, 4) << 32,
								  length <= STRING_INLINE_LENGTH ? load_bytes(bytes + 4, length - 4)
																 : (uintptr_t) bytes}};
}

ALWAYS_INLINE bool
string_equal(const ByteString *a, const ByteString *b)
{
	if (a->words[0] != b->words[0])
		return false;
	if (a->words[1] == b->words[1])
		return true;
	return a->length > STRING_INLINE_LENGTH && memcmp(a->pointer, b->pointer, a->length) == 0;
}

#endif
