/* The table of element types. FOR_EACH_TYPE calls a macro on each row, and so generates the enum and the lists of
 * kernels. The build and Python read their lists of types from it too. A row has these fields:
 *
 *   name         NumPy's name, or that of ml_dtypes, by which Python finds the row
 *   scalar       the C type that stores one element; for a float that C lacks, its bits
 *   kind         an `enum type_kind`
 *   mantissa     the bits of a float that follow its sign and its exponent; 0 for any other type
 *   compared_as  the narrowest type that vectors can compare and that holds every value
 *   as_unsigned  the unsigned integer type of the same size; a float gives itself
 *
 * A row with a field missing, misnamed or out of place does not compile. The order of the rows means nothing. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum type_kind { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT };

/* clang-format off */
#define FOR_EACH_TYPE(ROW) \
    ROW(TC_BOOL, name("bool"),          scalar(uint8_t),  kind(KIND_BOOL),     mantissa(0),  \
        compared_as(TC_U8), as_unsigned(TC_U8)) \
    ROW(TC_I8,   name("int8"),          scalar(int8_t),   kind(KIND_SIGNED),   mantissa(0),  \
        compared_as(TC_I8), as_unsigned(TC_U8)) \
    ROW(TC_U8,   name("uint8"),         scalar(uint8_t),  kind(KIND_UNSIGNED), mantissa(0),  \
        compared_as(TC_U8), as_unsigned(TC_U8)) \
    ROW(TC_I16,  name("int16"),         scalar(int16_t),  kind(KIND_SIGNED),   mantissa(0),  \
        compared_as(TC_I16), as_unsigned(TC_U16)) \
    ROW(TC_U16,  name("uint16"),        scalar(uint16_t), kind(KIND_UNSIGNED), mantissa(0),  \
        compared_as(TC_U16), as_unsigned(TC_U16)) \
    ROW(TC_I32,  name("int32"),         scalar(int32_t),  kind(KIND_SIGNED),   mantissa(0),  \
        compared_as(TC_I32), as_unsigned(TC_U32)) \
    ROW(TC_U32,  name("uint32"),        scalar(uint32_t), kind(KIND_UNSIGNED), mantissa(0),  \
        compared_as(TC_U32), as_unsigned(TC_U32)) \
    ROW(TC_I64,  name("int64"),         scalar(int64_t),  kind(KIND_SIGNED),   mantissa(0),  \
        compared_as(TC_I64), as_unsigned(TC_U64)) \
    ROW(TC_U64,  name("uint64"),        scalar(uint64_t), kind(KIND_UNSIGNED), mantissa(0),  \
        compared_as(TC_U64), as_unsigned(TC_U64)) \
    ROW(TC_E4M3, name("float8_e4m3fn"), scalar(uint8_t),  kind(KIND_FLOAT),    mantissa(3),  \
        compared_as(TC_F32), as_unsigned(TC_E4M3)) \
    ROW(TC_E5M2, name("float8_e5m2"),   scalar(uint8_t),  kind(KIND_FLOAT),    mantissa(2),  \
        compared_as(TC_F32), as_unsigned(TC_E5M2)) \
    ROW(TC_BF16, name("bfloat16"),      scalar(uint16_t), kind(KIND_FLOAT),    mantissa(7),  \
        compared_as(TC_F32), as_unsigned(TC_BF16)) \
    ROW(TC_F16,  name("float16"),       scalar(uint16_t), kind(KIND_FLOAT),    mantissa(10), \
        compared_as(TC_F32), as_unsigned(TC_F16)) \
    ROW(TC_F32,  name("float32"),       scalar(float),    kind(KIND_FLOAT),    mantissa(23), \
        compared_as(TC_F32), as_unsigned(TC_F32)) \
    ROW(TC_F64,  name("float64"),       scalar(double),   kind(KIND_FLOAT),    mantissa(52), \
        compared_as(TC_F64), as_unsigned(TC_F64))
/* clang-format on */

/* These read a field: GET_KIND_ pasted before `kind(KIND_BOOL)` expands to KIND_BOOL. Pasted before any other field it
 * names no macro, which is what makes a misplaced field a compile error. */
#define GET_NAME_name(value) value
#define GET_SCALAR_scalar(value) value
#define GET_KIND_kind(value) value
#define GET_MANTISSA_mantissa(value) value
#define GET_COMPARED_compared_as(value) value
#define GET_UNSIGNED_as_unsigned(value) value

#define TYPE_ENUMERATOR(id, ...) id,
enum tc_type { FOR_EACH_TYPE(TYPE_ENUMERATOR) TC_TYPES };

/* The fields as constant expressions, such as TC_I8_KIND, for the kernels that are compiled for one type. */
#define TYPE_CONSTANTS(id, name, scalar, kind, mantissa, compared_as, as_unsigned)                                     \
    typedef GET_SCALAR_##scalar id##_SCALAR;                                                                           \
    enum {                                                                                                             \
        id##_KIND = GET_KIND_##kind,                                                                                   \
        id##_COMPARED_AS = GET_COMPARED_##compared_as,                                                                 \
        id##_AS_UNSIGNED = GET_UNSIGNED_##as_unsigned,                                                                 \
    };
FOR_EACH_TYPE(TYPE_CONSTANTS)

/* The fields as data, for the code that learns the type at run time. */
struct type_row {
    const char *name;
    int size; /* in bytes */
    enum type_kind kind;
    int mantissa_width;
    enum tc_type as_unsigned;
};

#define TYPE_ROW(id, name_field, scalar_field, kind_field, mantissa_field, compared_field, unsigned_field)             \
    [id] = {                                                                                                           \
        .name = GET_NAME_##name_field,                                                                                 \
        .size = sizeof(GET_SCALAR_##scalar_field),                                                                     \
        .kind = GET_KIND_##kind_field,                                                                                 \
        .mantissa_width = GET_MANTISSA_##mantissa_field,                                                               \
        .as_unsigned = GET_UNSIGNED_##unsigned_field,                                                                  \
    },
/* Every file has its own copy, so that looking up a constant type costs nothing. */
static const struct type_row TYPE_ROWS[TC_TYPES] = {FOR_EACH_TYPE(TYPE_ROW)};

#define SIZE_OF(type) (TYPE_ROWS[type].size)
#define IS_FLOAT(type) (TYPE_ROWS[type].kind == KIND_FLOAT)
#define IS_SIGNED(type) (TYPE_ROWS[type].kind == KIND_SIGNED)
/* A short float is one that float32 holds. Float64 arithmetic on it has digits and range to spare. */
#define IS_SHORT_FLOAT(type) (IS_FLOAT(type) && SIZE_OF(type) <= 4)
/* A narrow float is one that C lacks. It is widened to float32 or float64 as it is loaded. */
#define IS_NARROW_FLOAT(type) (IS_FLOAT(type) && SIZE_OF(type) <= 2)
#define IS_BYTE_FLOAT(type) (IS_FLOAT(type) && SIZE_OF(type) == 1)

/* ---- The layout of a float type: a sign bit, an exponent with a bias added to it, and a mantissa ---- */

/* float8_e4m3fn has none. Its highest exponent holds numbers, and only the magnitude with every bit set is a NaN. */
static inline bool has_infinity(enum tc_type type) { return type != TC_E4M3; }

static inline int mantissa_width(enum tc_type type) { return TYPE_ROWS[type].mantissa_width; }
static inline int exponent_width(enum tc_type type) { return 8 * SIZE_OF(type) - 1 - mantissa_width(type); }
static inline int exponent_bias(enum tc_type type) { return (1 << (exponent_width(type) - 1)) - 1; }

/* Every bit but the sign. */
static inline uint64_t magnitude_bits(enum tc_type type) { return UINT64_MAX >> (65 - 8 * SIZE_OF(type)); }

/* The highest magnitude that is not a NaN: the bits of infinity, if the type has one. */
static inline uint64_t highest_number_bits(enum tc_type type) {
    uint64_t all = magnitude_bits(type);
    return has_infinity(type) ? all >> mantissa_width(type) << mantissa_width(type) : all - 1;
}

/* The distance between the two highest finite values. */
static inline double top_spacing(enum tc_type type) {
    int highest_exponent = exponent_bias(type) + (has_infinity(type) ? 0 : 1);
    return ldexp(1, highest_exponent - mantissa_width(type));
}

static inline double highest_finite(enum tc_type type) {
    return top_spacing(type) * ((2ull << mantissa_width(type)) - (has_infinity(type) ? 1 : 2));
}
