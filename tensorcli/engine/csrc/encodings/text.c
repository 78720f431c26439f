/* Writes numbers as Python does. Each function here that takes `to` returns the end of what it wrote. */
#include "arrays/copy.h"
#include "decimals.h"

enum { MAX_DIGITS = 20 };

/* The digits of a number. They end in the middle of the buffer, so that MAX_DIGITS bytes can be read from any of them:
 * a copy of a fixed size is much quicker than an exact one. */
struct digits {
    char buffer[2 * MAX_DIGITS];
    int count;
};

INLINE const char *spell(struct digits *digits, uint64_t number) {
#define AFTER(tens) tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
    static const char PAIRS[] =
        AFTER("0") AFTER("1") AFTER("2") AFTER("3") AFTER("4") AFTER("5") AFTER("6") AFTER("7") AFTER("8") AFTER("9");
#undef AFTER
    char *end = digits->buffer + MAX_DIGITS;
    char *first = end;
    memset(end, '0', MAX_DIGITS);
    do {
        first -= 2;
        memcpy(first, PAIRS + 2 * (number % 100), 2);
        number /= 100;
    } while (number > 0);
    first += *first == '0' ? 1 : 0;
    digits->count = end - first;
    return first;
}

/* Past the last digit, it copies zeros. */
static char *put_digits(char *to, const char *digits, int count) {
    memcpy(to, digits, MAX_DIGITS);
    return to + count;
}

INLINE char *put_text(char *to, const char *text) {
    memcpy(to, text, strlen(text));
    return to + strlen(text);
}

/* This avoids a branch that could not be predicted. */
static char *put_sign(char *to, bool is_negative) {
    *to = '-';
    return to + (is_negative ? 1 : 0);
}

static char *put_integer(char *to, uint64_t number) {
    struct digits digits;
    const char *first = spell(&digits, number);
    return put_digits(to, first, digits.count);
}

static char *put_scientific(char *to, const char *digits, int count, int exponent) {
    to = put_digits(to, digits, 1);
    if (count > 1) to = put_digits(put_text(to, "."), digits + 1, count - 1);
    to = put_text(to, exponent < 0 ? "e-" : "e+");
    if (abs(exponent) < 10) to = put_text(to, "0");
    return put_integer(to, abs(exponent));
}

static char *put_positional(char *to, const char *digits, int count, int whole_digits) {
    if (whole_digits <= 0) {
        put_text(to, "0.000");
        return put_digits(to + strlen("0.") - whole_digits, digits, count);
    }
    to = put_text(put_digits(to, digits, whole_digits), ".");
    if (whole_digits >= count) return put_text(to, "0");
    return put_digits(to, digits + whole_digits, count - whole_digits);
}

static char *put_float(char *to, double value, enum tc_type type) {
    enum { LOWEST_POSITIONAL_EXPONENT = -4, MOST_WHOLE_DIGITS = 16, MOST_WHOLE_DIGITS_OF_SHORT_FLOATS = 8 };
    if (isnan(value)) return put_text(to, "nan");
    to = put_sign(to, signbit(value));
    if (isinf(value)) return put_text(to, "inf");
    if (value == 0) return put_text(to, "0.0");

    struct decimal decimal = shortest_decimal(fabs(value), type);
    struct digits digits;
    const char *first = spell(&digits, decimal.digits);
    int whole_digits = digits.count + decimal.exponent;
    int exponent = whole_digits - 1;
    bool is_large = whole_digits > (type == TC_F64 ? MOST_WHOLE_DIGITS : MOST_WHOLE_DIGITS_OF_SHORT_FLOATS);
    if (is_large || exponent < LOWEST_POSITIONAL_EXPONENT) return put_scientific(to, first, digits.count, exponent);
    return put_positional(to, first, digits.count, whole_digits);
}

/* A value in the widest type of its kind. */
union number {
    double real;
    uint64_t bits;
};

static char *put_number(char *to, union number number, enum tc_type type) {
    if (IS_FLOAT(type)) return put_float(to, number.real, type);
    bool is_negative = IS_SIGNED(type) && (int64_t)number.bits < 0;
    return put_integer(put_sign(to, is_negative), is_negative ? -number.bits : number.bits);
}

int64_t tc_write_numbers(char *text, const void *values, enum tc_type type, int64_t count, char separator,
                         int64_t row_length, int64_t column) {
    enum { BATCH = 256 };
    enum tc_type integer_type = type == TC_U64 ? TC_U64 : TC_I64;
    enum tc_type wide_type = IS_FLOAT(type) ? TC_F64 : integer_type;
    char *to = text;
    for (int64_t done = 0; done < count; done += BATCH) {
        union number numbers[BATCH];
        int64_t batch = min_i64(BATCH, count - done);
        convert(numbers, wide_type, (const char *)values + done * SIZE_OF(type), type, batch, ALLOW_OVERFLOW);
        for (int64_t i = 0; i < batch; i++) {
            to = put_number(to, numbers[i], type);
            column = column + 1 < row_length ? column + 1 : 0;
            *to = column == 0 ? '\n' : separator;
            to++;
        }
    }
    return to - text;
}
