"""Write the schemas of PyTorch's operators, one a line: torch_schemas.py OUT.txt"""

import sys
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed::
import torchvision  # noqa: F401  (registers torchvision::)

NAMESPACES = ("aten::", "prim::", "prims::", "quantized::", "quantized_decomposed::", "torchvision::", "profiler::")
# Building needs no torchao, so its operators are written out.
TORCHAO = (
    "torchao::choose_qparams_affine(Tensor? input, str mapping_type, SymInt[] block_size, ScalarType target_dtype, "
    "Scalar? quant_min=None, Scalar? quant_max=None, float? eps=None, ScalarType? scale_dtype=None, "
    "ScalarType? zero_point_dtype=None, bool keepdim=False) -> (Tensor, Tensor)",
    "torchao::dequantize_affine(Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point, "
    "ScalarType input_dtype, Scalar? quant_min=None, Scalar? quant_max=None, ScalarType output_dtype=6) -> Tensor",
    "torchao::quantize_affine(Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point, "
    "ScalarType output_dtype, Scalar? quant_min=None, Scalar? quant_max=None) -> Tensor",
)


def main() -> None:
    schemas = {str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name.startswith(NAMESPACES)}
    Path(sys.argv[1]).write_text("".join(f"{schema}\n" for schema in sorted({*schemas, *TORCHAO})))


if __name__ == "__main__":
    main()
