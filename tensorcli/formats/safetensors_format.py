"""What reading and writing safetensors share.

A file is the length of its header, that header as JSON, and then each tensor's values: little-endian, in C order, and
with no gaps. The header gives each tensor's type, its shape, and its offsets from the start of the values.
"""

from tensorcli.arrays import BY_NAME

LENGTH_BYTES = 8
# The library refuses a longer one.
MAX_HEADER_BYTES = 100_000_000
# The header's key for the file's own attributes, which are all text.
METADATA = "__metadata__"

TYPE_CODES = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
}
TYPES_BY_CODE = {code: BY_NAME[name] for name, code in TYPE_CODES.items()}
