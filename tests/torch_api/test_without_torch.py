import subprocess
import sys


def test_a_missing_torch_names_the_extra():
    code = "import sys; sys.modules['torch'] = sys.modules['safetensors'] = None\n"
    code += "import riskcert; riskcert.gate\nimport riskcert.torch"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[torch]'" in run.stderr.splitlines()[-1]
