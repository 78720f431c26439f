/* Follows Giulietti's "The Schubfach way to render doubles". The numbers that round to a float form an interval, which
 * is measured in the power of ten that makes it from 1 to 10 wide. It then holds at least one integer, and at most one
 * multiple of ten. That multiple is the shortest decimal if there is one, and otherwise the nearest integer is. */
#include "decimals.h"

#include <float.h>
#include <pthread.h>

typedef unsigned __int128 uint128;

/* ---- Powers of ten ---- */

enum { LOWEST_POWER = -292, HIGHEST_POWER = 324 };

/* Just under mantissa * 2^(exponent - 128). The mantissa's highest bit is set. */
struct power {
    uint128 mantissa;
    int exponent;
};

static struct power powers[HIGHEST_POWER - LOWEST_POWER + 1];

/* A fixed-point number that holds the highest power, and over 128 bits of the lowest. Its lowest limb comes first. */
enum { LIMB_BITS = 64, FRACTION_LIMBS = 19, LIMBS = FRACTION_LIMBS + 17 };

static struct power leading_bits(const uint64_t limbs[LIMBS]) {
    int top = LIMBS - 1;
    while (limbs[top] == 0) top--;
    int zeros = __builtin_clzll(limbs[top]);
    uint128 upper = (uint128)limbs[top] << LIMB_BITS | limbs[top - 1];
    uint128 mantissa = upper << zeros | (uint128)limbs[top - 2] >> (LIMB_BITS - zeros);
    return (struct power){.mantissa = mantissa + 1, .exponent = (top + 1 - FRACTION_LIMBS) * LIMB_BITS - zeros};
}

static void multiply_by_ten(uint64_t limbs[LIMBS]) {
    uint64_t carry = 0;
    for (int i = 0; i < LIMBS; i++) {
        uint128 product = (uint128)limbs[i] * 10 + carry;
        limbs[i] = product;
        carry = product >> LIMB_BITS;
    }
}

static void divide_by_ten(uint64_t limbs[LIMBS]) {
    uint128 remainder = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        uint128 dividend = remainder << LIMB_BITS | limbs[i];
        limbs[i] = dividend / 10;
        remainder = dividend % 10;
    }
}

static void tabulate_powers(void) {
    uint64_t rising[LIMBS] = {[FRACTION_LIMBS] = 1};
    for (int power = 0; power <= HIGHEST_POWER; power++) {
        powers[power - LOWEST_POWER] = leading_bits(rising);
        multiply_by_ten(rising);
    }
    uint64_t falling[LIMBS] = {[FRACTION_LIMBS] = 1};
    for (int power = -1; power >= LOWEST_POWER; power--) {
        divide_by_ten(falling);
        powers[power - LOWEST_POWER] = leading_bits(falling);
    }
}

/* ---- Intervals ---- */

/* A float and the ends of its interval, which belong to it. They are fixed-point numbers. */
struct interval {
    uint64_t low;
    uint64_t value;
    uint64_t high;
    int fraction_bits;
    int exponent; /* they count in this power of ten */
};

/* number * 2^binary_exponent * power, with its last bit set if it is not whole. Compared with an even number, that
 * behaves as the exact product does. The paper shows that the power has enough bits to tell. */
static uint64_t scaled(uint64_t number, int binary_exponent, struct power power) {
    number <<= binary_exponent + power.exponent;
    uint128 of_lower_half = (uint128)number * (uint64_t)power.mantissa;
    uint128 product = number * (power.mantissa >> LIMB_BITS) + (of_lower_half >> LIMB_BITS);
    bool has_fraction = (uint64_t)product != 0;
    return (uint64_t)(product >> LIMB_BITS) | has_fraction;
}

/* floor(log10(width)) for a width of 2^exponent, or of three quarters of that. */
static int decimal_exponent(int exponent, bool is_three_quarters) {
    const int64_t LOG_OF_TWO = 1292913986; /* these are times 2^32 */
    const int64_t LOG_OF_THREE_QUARTERS = -536607788;
    return (exponent * LOG_OF_TWO + (is_three_quarters ? LOG_OF_THREE_QUARTERS : 0)) >> 32;
}

static struct interval interval_of(double value, enum tc_type type) {
    enum { STORED_BITS = DBL_MANT_DIG - 1, BIAS = DBL_MAX_EXP - 1, QUARTER_BITS = 2 };
    const uint64_t LEADING_ONE = 1ull << STORED_BITS;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int field = bits >> STORED_BITS;
    uint64_t mantissa = bits % LEADING_ONE + (field > 0 ? LEADING_ONE : 0);
    int exponent = max_i64(field, 1) - BIAS;

    /* The type's own exponent is higher where it has denormals. The mantissa then ends in enough zeros. */
    int width = mantissa_width(type);
    int lowest_exponent = 1 - exponent_bias(type);
    int own_exponent = max_i64(exponent, lowest_exponent);
    int last_place = own_exponent - width;
    uint64_t quarters = mantissa >> (own_exponent - exponent) << QUARTER_BITS;

    /* Below a power of two, floats are half as far apart. */
    bool is_lopsided = mantissa == LEADING_ONE && exponent > lowest_exponent;
    struct interval interval = {
        .fraction_bits = STORED_BITS - width + QUARTER_BITS,
        .exponent = decimal_exponent(last_place, is_lopsided),
    };
    uint64_t above = 1ull << interval.fraction_bits >> 1;
    uint64_t below = is_lopsided ? above / 2 : above;
    /* Readers round a decimal to float64 before they narrow it, which must not take it to a narrower type's tie. */
    uint64_t inset = type == TC_F64 ? 0 : 1 << QUARTER_BITS;
    /* A tie goes to the even mantissa. */
    uint64_t loses_ties = mantissa % 2;
    struct power power = powers[-interval.exponent - LOWEST_POWER];
    interval.low = scaled(quarters - below + inset, last_place, power) + loses_ties;
    interval.value = scaled(quarters, last_place, power);
    interval.high = scaled(quarters + above - inset, last_place, power) - loses_ties;
    return interval;
}

static uint64_t shortest_within(struct interval interval) {
    uint64_t one = 1ull << interval.fraction_bits;
    uint64_t whole = interval.value >> interval.fraction_bits;
    uint64_t tens = whole / 10 * 10;
    if (tens * one >= interval.low) return tens;
    /* Ten itself is no shorter than the numbers below it. */
    if (tens > 0 && (tens + 10) * one <= interval.high) return tens + 10;
    uint64_t halfway = whole * one + one / 2;
    bool is_nearer_above = interval.value + whole % 2 > halfway;
    return whole + (is_nearer_above | (whole * one < interval.low));
}

struct decimal shortest_decimal(double value, enum tc_type type) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate_powers);
    struct interval interval = interval_of(value, type);
    struct decimal decimal = {.digits = shortest_within(interval), .exponent = interval.exponent};
    while (decimal.digits % 10 == 0) {
        decimal.digits /= 10;
        decimal.exponent++;
    }
    return decimal;
}
