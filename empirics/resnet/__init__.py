"""ResNet-18 on poisoned images."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("ResNet-18 needs PyTorch: pip install 'backdoor-theory[resnet]'")
    raise
