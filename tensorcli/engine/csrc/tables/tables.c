/* The functions of api.h through which Python reads the tables of types and ops, so that it keeps no copy of them. */
#include "kernels/kernels.h"

const char *tc_type_name(enum tc_type type) { return TYPE_ROWS[type].name; }

struct tc_op_description tc_describe_op(enum tc_op op) {
    const struct op *row = &kernels->ops[op];
    return (struct tc_op_description){
        .name = row->name,
        .is_public = row->is_public,
        .skips_missing_marker = row->skips_missing_marker,
    };
}

enum tc_type tc_result_type(enum tc_op op, enum tc_type data_type) { return kernels->ops[op].result_type(data_type); }

#define OPERATION_NAME(name, ...) [OPERATION_##name] = #name,

const char *tc_operation_name(enum tc_operation operation) {
    static const char *const NAMES[] = {FOR_EACH_OPERATION(OPERATION_NAME) FOR_EACH_SPECIAL_OPERATION(OPERATION_NAME)};
    return NAMES[operation];
}
