"""Each kind of plan: how its work is cut into tiles and blocks, and the engine's call for one block."""
