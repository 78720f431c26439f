/* The part of api.h that describes windows. Like that file it is for cffi too, and so has no preprocessor lines. */

/* What a window reads outside the input. */
enum tc_border {
    TC_CONSTANT, /* zero, or for a pooled extreme a value that never wins */
    TC_REFLECT,  /* the input mirrored, with the edge repeated: c b a | a b c */
    TC_NEAREST,  /* the element at the edge */
    TC_WRAP,     /* the input repeated. A block has either the whole axis, or its part of the repeats. */
};

/* The windows along one axis. A tap is one of the input positions that a window reads. Positions count from the start
 * of the whole input, not of the block. The block must hold every input element that its results need. */
struct tc_window_axis {
    int64_t kernel;        /* the number of taps in a window */
    int64_t stride;        /* the distance from one window to the next */
    int64_t dilation;      /* the distance from one tap to the next */
    int64_t first_tap;     /* where the window of the block's first result starts; negative in the leading padding */
    int64_t block_start;   /* the position of the block's first element */
    int64_t input_length;  /* of the whole input */
    int64_t counted_start; /* a mean divides by the number of taps from here... */
    int64_t counted_end;   /* ...up to here, which is excluded */
};

struct tc_windows {
    enum tc_border border;
    struct tc_window_axis axis[TC_MAX_RANK]; /* one for each axis of the input */
    /* For TC_CONVOLVE, or NULL. The kernel is separable: it is the product of a factor along each axis that has more
     * than one tap. These are the factors' weights, end to end, and none is 0. The call then has x as its only input.
     */
    const double *factors;
    /* For a median. A filter's windows read the border, and it gives one of their elements: of two middle ones, the
     * higher. Its result is missing if the element in the window's center is. Pooling has no elements in the padding,
     * and interpolates as a reduction does. */
    bool is_filter;
};

/* What it costs to cut one axis of results into parts. A part of `extent` results needs (extent - 1) * stride + span
 * input elements. The halo is what it needs of the elements that its neighbour reads too. */
struct tc_halo_axis {
    int64_t length;   /* the number of results */
    int64_t stride;   /* the distance from one window to the next */
    int64_t span;     /* the number of positions from a window's first tap through its last */
    int64_t overhead; /* the fixed cost of starting to read a part, as a number of elements */
};

/* Sets one extent for each axis, so that a part needs at most `budget` input elements and parts overlap little. If the
 * next cut would add much overlap, a part may need up to `tolerated` instead. No extent is less than 1, even if that
 * exceeds the budget. */
void tc_fit_windows(const struct tc_halo_axis *, int rank, double budget, double tolerated, int64_t *extents);
