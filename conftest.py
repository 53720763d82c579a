from importlib.util import find_spec

# Collecting a module's doctests imports it, and PyTorch is an extra.
collect_ignore = [] if find_spec("torch") else ["src/ammd/torch.py", "src/ammd/kernel/tensors.py"]
