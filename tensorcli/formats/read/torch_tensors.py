"""PyTorch's tensors as NumPy arrays over the same memory. PyTorch is never imported: a caller with a tensor has it."""

import sys
from typing import Any

from tensorcli.arrays import BY_NAME, Array, unsupported_type
from tensorcli.errors import TensorError


def is_tensor(item: Any) -> bool:
    tensor_class = getattr(sys.modules.get("torch"), "Tensor", None)
    return isinstance(tensor_class, type) and isinstance(item, tensor_class)


def tensor_values(tensor: Any, label: str) -> Array:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        fix = "It has no values" if tensor.device.type == "meta" else "Copy it to the CPU with .cpu()"
        raise TensorError(f"{label} is a tensor on the device {tensor.device}. {fix}")
    if tensor.is_nested:
        raise TensorError(f"{label} is a nested tensor. Give its parts one by one, from .unbind()")
    if tensor.layout != torch.strided:
        raise TensorError(f"{label} is a sparse or blocked tensor ({tensor.layout}). Make it dense with .to_dense()")
    if tensor.is_quantized:
        raise TensorError(f"{label} is a quantized tensor. Give .dequantize(), or .int_repr() for the stored integers")
    name = str(tensor.dtype).removeprefix("torch.")
    dtype = BY_NAME.get(name)
    try:
        # These copy only a view whose negation or conjugation PyTorch has put off.
        values = tensor.detach().resolve_conj().resolve_neg()
        if dtype is None or not dtype.is_extension:
            return values.numpy()
        # PyTorch hands over only the types that NumPy has by itself.
        return values.view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype.numpy())
    except (TypeError, ValueError, RuntimeError) as error:
        if dtype is None:
            raise unsupported_type(name, label) from None
        raise TensorError(f"{label} is a tensor whose values cannot be read: {error}") from None
