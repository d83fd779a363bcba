/* Arrow gives the statistics of a whole ORC file, though only as its tail's protocol buffer. */
#include <optional>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "lake/arrow/shim.h"

/* The numbers of the members, by message. */
static const uint64_t TAIL_POSTSCRIPT = 1, TAIL_FOOTER = 2;
static const uint64_t POSTSCRIPT_WRITER_VERSION = 6;
static const uint64_t FOOTER_TYPES = 4, FOOTER_STATISTICS = 7;
static const uint64_t TYPE_CHILDREN = 2;
static const uint64_t STATISTICS_OF_INTEGERS = 2, STATISTICS_OF_DATES = 7;
static const uint64_t BOUND_LEAST = 1, BOUND_GREATEST = 2;

enum WireType
{
	WIRE_VARINT = 0,
	WIRE_8_BYTES = 1,
	WIRE_COUNTED = 2
};

using Bytes = std::string_view;

static uint64_t
take_varint(Bytes &bytes)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7)
	{
		uint8_t byte = bytes[0];

		bytes.remove_prefix(1);
		value |= (uint64_t) (byte & 0x7F) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

/* The bytes of each of a message's members that has the number. */
static std::vector<Bytes>
members(Bytes message, uint64_t number)
{
	std::vector<Bytes> found;

	while (!message.empty())
	{
		uint64_t tag = take_varint(message);
		uint64_t length = tag % 8 == WIRE_8_BYTES ? 8 : 4;

		if (tag % 8 == WIRE_COUNTED)
			length = take_varint(message);
		else if (Bytes rest = message; tag % 8 == WIRE_VARINT)
		{
			take_varint(rest);
			length = message.size() - rest.size();
		}
		if (length > message.size())
			return {};
		if (tag / 8 == number)
			found.push_back(message.substr(0, length));
		message.remove_prefix(length);
	}
	return found;
}

/* Empty if there is none. */
static Bytes
first_member(Bytes message, uint64_t number)
{
	std::vector<Bytes> found = members(message, number);

	return found.empty() ? Bytes() : found[0];
}

static int64_t
signed_value(Bytes bytes)
{
	uint64_t zigzag = take_varint(bytes);

	return (int64_t) (zigzag >> 1 ^ -(zigzag & 1));
}

static std::optional<Bounds>
bounds_of(Bytes statistics, const arrow::DataType &type)
{
	bool is_date = type.id() == arrow::Type::DATE32;
	Bytes both = first_member(statistics, is_date ? STATISTICS_OF_DATES : STATISTICS_OF_INTEGERS);
	Bytes least = first_member(both, BOUND_LEAST);
	Bytes greatest = first_member(both, BOUND_GREATEST);

	if (least.empty() || greatest.empty() || !(is_date || arrow::is_integer(type.id())))
		return std::nullopt;
	return Bounds{signed_value(least), signed_value(greatest)};
}

/* The writers before the first numbered version merged their stripes' maxima wrongly. */
std::map<int, Bounds>
orc_bounds(const std::string &tail, const arrow::Schema &schema)
{
	Bytes version = first_member(first_member(tail, TAIL_POSTSCRIPT), POSTSCRIPT_WRITER_VERSION);
	Bytes footer = first_member(tail, TAIL_FOOTER);
	Bytes columns = first_member(first_member(footer, FOOTER_TYPES), TYPE_CHILDREN);
	std::vector<Bytes> statistics = members(footer, FOOTER_STATISTICS);
	std::map<int, Bounds> found;

	if (take_varint(version) == 0)
		return found;
	for (int field = 0; field < schema.num_fields() && !columns.empty(); field++)
		if (uint64_t column = take_varint(columns); column < statistics.size())
			if (auto bounds = bounds_of(statistics[column], *schema.field(field)->type()))
				found[field] = *bounds;
	return found;
}
