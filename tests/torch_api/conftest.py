from importlib.util import find_spec

if find_spec("torch") and find_spec("safetensors"):
    import torch

    torch.set_num_threads(1)
else:
    collect_ignore_glob = ["test_torch_*.py"]
