"""Checks an installation that has only NumPy beside it. Arguments: the digit classifier, and README.md."""

import ctypes
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import inlay_runtime as inlay

digits, readme = map(Path, sys.argv[1:])
package = Path(inlay.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists() and (package / "_native.pyi").exists()

distribution = importlib.metadata.distribution("inlay-runtime")
assert distribution.version == inlay.__version__
assert distribution.entry_points.select(group="torch_dynamo_backends").names == {"inlay"}
# ExecuTorch's back end comes as source.
files = [file.name for file in distribution.files if "executorch" not in file.parts]
assert [name for name in files if re.search(r"\.(so|a|hpp)\b", name)] == [Path(inlay.library_path()).name]
assert ctypes.CDLL(inlay.litert_delegate_path()).tflite_plugin_create_delegate
assert ctypes.CDLL(inlay.onnxruntime_provider_path()).CreateEpFactories

example = re.search(r"```python\n(.*?)```", readme.read_text(), re.DOTALL)[1]
example = example.replace('"examples/digits.onnx"', repr(str(digits)))
assert subprocess.check_output([sys.executable, "-c", example], text=True) == "That is a 1.\n"
command = Path(sys.prefix) / "bin/inlay"
assert "probabilities" in subprocess.check_output([command, "run", digits, "--make-up-inputs"], text=True)
print(f"inlay-runtime {inlay.__version__} works in {sys.prefix}")
