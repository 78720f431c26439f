"""safetensors files, and checkpoints that an index spreads over several of them."""
