import onnx
import pytest

from onnx_lsp.text.spec import schemas


@pytest.mark.skipif(onnx.__version__ == "1.20.0", reason="its `types` raises")
def test_parameters_have_the_types_that_onnx_gives_them():
    for native in onnx.defs.get_all_schemas_with_history():
        schema = schemas.Schema(native, runtime_only=False)
        theirs = [{type_.replace(" ", "") for type_ in each.types} for each in (*native.inputs, *native.outputs)]
        assert [each.types for each in (*schema.inputs, *schema.outputs)] == theirs, native.name
