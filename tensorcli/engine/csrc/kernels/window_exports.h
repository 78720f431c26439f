/* The symbols that window_table.c gathers; window_kernels.h says what each does. */
#pragma once

#include "exports.h"
#include "window_kernels.h"

void EXPORTED(apply_stencil)(enum tc_type, const struct stencil *);
