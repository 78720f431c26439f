/* The table of operations: what one step of a program can do to each element. FOR_EACH_OPERATION calls a macro on each
 * row, and so generates the enum, the names that Python looks up, and a kernel for each type that the row applies to.
 *
 * A row has a name, the element types that it applies to, the C types of its result, of its first argument `a` and of
 * the others, `b` and `c`, and then the result as a C expression. kernels/typed/operations.c defines the words in it.
 * A truth value is an int32 that is 0 or 1. No operation traps: integers wrap, and dividing one by zero gives zero. A
 * program that must not go on after that tests for it, and ends in CHECK. */
#pragma once

/* clang-format off */
#define FOR_EACH_OPERATION(ROW) \
    ROW(ADD,                ON_NUMBERS,  element, element, element, (wrapping)a + (wrapping)b) \
    ROW(SUBTRACT,           ON_NUMBERS,  element, element, element, (wrapping)a - (wrapping)b) \
    ROW(MULTIPLY,           ON_NUMBERS,  element, element, element, (wrapping)a * (wrapping)b) \
    ROW(DIVIDE,             ON_FLOATS,   element, element, element, a / b) \
    ROW(FLOOR_DIVIDE,       ON_NUMBERS,  element, element, element, floor_quotient(a, b)) \
    ROW(REMAINDER,          ON_NUMBERS,  element, element, element, floor_remainder(a, b)) \
    ROW(POWER,              ON_NUMBERS,  element, element, element, power(a, b)) \
    ROW(SCALE_AND_OFFSET,   ON_FLOATS,   element, element, element, a * b + c) \
    ROW(NEGATIVE,           ON_FLOATS,   element, element, element, -a) \
    ROW(ABS,                ON_FLOATS,   element, element, element, fabs((double)a)) \
    ROW(MINIMUM,            ON_NUMBERS,  element, element, element, ((a < b) | is_nan_element(a)) ? a : b) \
    ROW(MAXIMUM,            ON_NUMBERS,  element, element, element, ((a > b) | is_nan_element(a)) ? a : b) \
    ROW(FLOOR,              ON_FLOATS,   element, element, element, floor(a)) \
    ROW(CEIL,               ON_FLOATS,   element, element, element, ceil(a)) \
    ROW(ROUND,              ON_FLOATS,   element, element, element, rint(a)) \
    ROW(SQRT,               ON_FLOATS,   element, element, element, sqrt(a)) \
    ROW(EXP,                ON_FLOATS,   element, element, element, exponential(a)) \
    ROW(LOG,                ON_FLOATS,   element, element, element, natural_log(a)) \
    ROW(LOG2,               ON_FLOATS,   element, element, element, binary_log(a)) \
    ROW(LOG10,              ON_FLOATS,   element, element, element, decimal_log(a)) \
    ROW(LOG1P,              ON_FLOATS,   element, element, element, log_of_one_plus(a)) \
    ROW(SIN,                ON_FLOATS,   element, element, element, sine(a)) \
    ROW(COS,                ON_FLOATS,   element, element, element, cosine(a)) \
    ROW(TAN,                ON_FLOATS,   element, element, element, tangent(a)) \
    ROW(TANH,               ON_FLOATS,   element, element, element, hyperbolic_tangent(a)) \
    ROW(ARCTAN2,            ON_FLOATS,   element, element, element, angle(a, b)) \
    ROW(HYPOT,              ON_FLOATS,   element, element, element, hypotenuse(a, b)) \
    ROW(AND,                ON_INTEGERS, element, element, element, (int64_t)a & (int64_t)b) \
    ROW(OR,                 ON_INTEGERS, element, element, element, (int64_t)a | (int64_t)b) \
    ROW(XOR,                ON_INTEGERS, element, element, element, (int64_t)a ^ (int64_t)b) \
    ROW(LESS,               ON_NUMBERS,  truth,   element, element, a < b) \
    ROW(LESS_EQUAL,         ON_NUMBERS,  truth,   element, element, a <= b) \
    ROW(EQUAL,              ON_NUMBERS,  truth,   element, element, a == b) \
    ROW(NOT_EQUAL,          ON_NUMBERS,  truth,   element, element, a != b) \
    ROW(ADD_OVERFLOWS,      ON_INT64,    truth,   element, element, sum_overflows(a, b)) \
    ROW(SUBTRACT_OVERFLOWS, ON_INT64,    truth,   element, element, difference_overflows(a, b)) \
    ROW(MULTIPLY_OVERFLOWS, ON_INT64,    truth,   element, element, product_overflows(a, b)) \
    ROW(POWER_OVERFLOWS,    ON_INT64,    truth,   element, element, power_overflows(a, b)) \
    ROW(ROUNDS_AS_FLOAT64,  ON_64_BITS,  truth,   element, element, rounds_as_f64(a)) \
    ROW(SELECT,             ON_NUMBERS,  element, truth,   element, a ? b : c) \
    ROW(TO_BOOL,            ON_INT32,    uint8_t, element, element, a != 0) \
    /* These two convert `a`, but give NaN for the fill value `b`. */ \
    ROW(MARK_AS_FLOAT32,    WITHIN_F32,  any_f32, element, any_f32, (float)a == b ? NAN : (float)a) \
    ROW(MARK_AS_FLOAT64,    WITHIN_F64,  any_f64, element, any_f64, (double)a == b ? NAN : (double)a)

/* The operations that have no kernel of their own. */
#define FOR_EACH_SPECIAL_OPERATION(ROW) \
    ROW(CAST)        /* to the step's result type, which must hold the value or be a float */ \
    ROW(REINTERPRET) /* the same bits as another type of their size */ \
    ROW(CHECK)       /* fails the call with TC_FAULT + the step's `result` if `a` is true anywhere */
/* clang-format on */

#define OPERATION_ENUMERATOR(name, ...) OPERATION_##name,
enum tc_operation {
    FOR_EACH_OPERATION(OPERATION_ENUMERATOR) FOR_EACH_SPECIAL_OPERATION(OPERATION_ENUMERATOR) TC_OPERATIONS
};
